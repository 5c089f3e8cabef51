import io
import subprocess
import sys
import tarfile
import zlib
from contextlib import suppress

import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space, get_decoder

from cloud_trainer.demo.synthetic import paint
from edge_agent.errors import Rejected
from edge_agent.result import Subject
from edge_agent.scans import identify
from edge_agent.scans.dicom import TRANSFER_SYNTAXES, open_dataset, read_frames
from edge_agent.scans.photo import read_photo
from tests.commands import command, rows, system_program

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

JPEG = paint(3, 7)
PHOTO = read_photo(JPEG, 512)[0]
PART = np.ascontiguousarray(PHOTO[100:301, 150:401])
GREY = np.ascontiguousarray(PART[..., 0])
TAGS = {"PatientID": "P-17", "AccessionNumber": "A9", "ImageLaterality": "L", "StudyInstanceUID": "1.2.3"}
TAGGED = Subject(patient_id="P-17", accession="A9", eye="left", study_uid="1.2.3")
CONVERTERS = {
    "implicit": "dcmconv +ti",
    "explicit": "dcmconv +te",
    "big-endian": "dcmconv +tb",
    "deflated": "dcmconv +td",
    "no preamble": "dcmconv -F +ti",
    "RLE": "dcmcrle",
    "lossless JPEG, first order": "dcmcjpeg +e1",
    "lossless JPEG": "dcmcjpeg +el",
    "lossless JPEG in fragments": "dcmcjpeg +e1 +fs 8 -ot",
    "JPEG-LS": "dcmcjpls",
}


def image(pixels=PART, colours="RGB", bits=8, **tags):
    dataset = Dataset()
    dataset.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    dataset.set_pixel_data(pixels, colours, bits)
    dataset.update(tags)
    return dataset


def saved(dataset, syntax=None):
    if syntax:
        dataset.compress(syntax, encoding_plugin="pydicom" if syntax == uid.RLELossless else "")
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def wrapping(*frames, **tags):
    dataset = image(PHOTO, PhotometricInterpretation="YBR_FULL_422", PixelData=encapsulate(frames), **tags)
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return saved(dataset)


@pytest.fixture
def converted(tmp_path):
    def convert(dataset, how):
        if how == "JPEG 2000":
            return saved(dataset, uid.JPEG2000Lossless)
        program, *options = CONVERTERS.get(how, how).split()
        (tmp_path / "in").write_bytes(saved(dataset))
        subprocess.run([system_program(program), *options, "in", "out"], cwd=tmp_path, check=True)
        return (tmp_path / "out").read_bytes()

    return convert


def pixels_of(content):
    return read_photo(content, 512)[0]


@pytest.mark.parametrize("how", [*CONVERTERS, "JPEG 2000"])
def test_every_lossless_syntax_and_depth_gives_the_same_picture(converted, how):
    for factor, bits in [(1, 8), (16, 12), (16, 16), (257, 16)]:
        deep = PART.astype(np.uint8 if bits == 8 else np.uint16) * factor
        np.testing.assert_array_equal(pixels_of(converted(image(deep, bits=bits), how)), PART)
        grey = image(deep[..., 0], "MONOCHROME2", bits)
        np.testing.assert_array_equal(pixels_of(converted(grey, how)), np.dstack([GREY] * 3))


@pytest.mark.parametrize("how", ["dcmcjpeg +eb", "dcmcjpeg +eb +cr", "dcmcjpeg +ee +be", "dcmcjpls +en"])
def test_lossy_syntaxes_give_nearly_the_same_picture(converted, how):
    assert np.abs(pixels_of(converted(image(), how)) - PART.astype(int)).mean() < 3


@pytest.mark.parametrize("how", ["explicit", "RLE", "lossless JPEG", "JPEG-LS"])
def test_ybr_gives_the_same_picture(converted, how):
    content = converted(image(convert_color_space(PART, "RGB", "YBR_FULL"), "YBR_FULL"), how)
    assert np.abs(pixels_of(content) - PART.astype(int)).max() <= 2


def test_colour_planes_give_the_same_picture():
    planar = image(PlanarConfiguration=1, PixelData=PART.transpose(2, 0, 1).tobytes())
    np.testing.assert_array_equal(pixels_of(saved(planar)), PART)


def test_monochrome1_is_inverted():
    np.testing.assert_array_equal(pixels_of(saved(image(~GREY, "MONOCHROME1")))[..., 1], GREY)


def test_a_palette_is_applied():
    dataset, palette = image(GREY, "PALETTE COLOR"), np.arange(256)[:, None] // [1, 2, 4]
    for colour, entries in zip(("Red", "Green", "Blue"), palette.T, strict=True):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", (entries * 257).astype("<u2").tobytes())
    np.testing.assert_array_equal(pixels_of(saved(dataset)), palette[GREY])


def test_a_wrapped_jpeg_is_read_as_the_jpeg_itself():
    (wrapped, reduction), (plain, expected) = read_photo(wrapping(JPEG), 128), read_photo(JPEG, 128)
    np.testing.assert_array_equal(wrapped, plain)
    assert reduction == expected > 1


def test_every_syntax_on_offer_has_a_decoder():
    assert [syntax.name for syntax in TRANSFER_SYNTAXES if not get_decoder(syntax).is_available] == []


@pytest.mark.parametrize("how", ["dcmcjpeg +eb", "lossless JPEG", "JPEG-LS", "JPEG 2000", "RLE", "deflated"])
def test_damaged_compressed_data_is_rejected(converted, how):
    whole = converted(image(), how)
    half = len(whole) // 2
    for damaged in (
        whole[:half],
        whole[:half] + bytes(half),
        whole[:half] + bytes(512) + whole[half + 512 :],
    ):
        with pytest.raises(Rejected, match=r"cut short|damaged"):
            pixels_of(damaged)


def test_a_hole_in_deflated_data_is_rejected_unless_it_leaves_no_trace(converted):
    """Deflate has no checksum, so a hole that unpacks to the very same length cannot be seen."""
    whole = converted(image(SOPInstanceUID="1.2.3", DataSetTrailingPadding=bytes(8)), "deflated")
    np.testing.assert_array_equal(pixels_of(whole), PART)

    def unpacked_length(content):
        with suppress(zlib.error):
            return len(zlib.decompress(content[144 + int.from_bytes(content[140:144], "little") :], -15))

    holed = [whole[:at] + bytes(512) + whole[at + 512 :] for at in range(1024, len(whole) - 1024, 512)]
    plausible = unpacked_length(whole), unpacked_length(whole) - 20  # with or without the padding
    traceable = [content for content in holed if unpacked_length(content) not in plausible]
    assert len(traceable) > 0.95 * len(holed)
    for content in traceable:
        with pytest.raises(Rejected, match=r"cut short|damaged"):
            pixels_of(content)


def test_several_frames_are_no_photo_but_can_be_read():
    content = saved(image(np.stack([GREY, ~GREY]), "MONOCHROME2"), uid.RLELossless)
    with pytest.raises(Rejected, match="several pictures"):
        pixels_of(content)
    np.testing.assert_array_equal(read_frames(open_dataset(content))[0], [GREY, ~GREY])


def test_frames_that_the_tags_do_not_own_to_are_not_passed_over():
    for content in (wrapping(JPEG, paint(0, 1)), saved(image(PixelData=PART.tobytes() * 2))):
        with pytest.raises(Rejected):
            pixels_of(content)


def test_a_size_past_the_limit_is_refused_wherever_it_is_stated():
    with pytest.raises(Rejected, match="64 megapixels"):
        pixels_of(wrapping(JPEG, Rows=60000, Columns=60000))
    with pytest.raises(Rejected, match="damaged"):
        pixels_of(wrapping(JPEG, Rows=8, Columns=8))


def test_a_deflated_bomb_is_refused():
    dataset = image()
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    content = saved(dataset)
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    megabyte = deflater.compress(bytes(2**20)) + deflater.flush(zlib.Z_FULL_FLUSH)
    with pytest.raises(Rejected, match="unpacks to over the limit of 200 MB"):
        open_dataset(content[: 144 + int.from_bytes(content[140:144], "little")] + megabyte * 5000)


def test_endless_tags_are_refused():
    with pytest.raises(Rejected, match="too many tags"):
        open_dataset(saved(image()) + b"\xe1\x7f\x10\0LO\0\0" * 10**6)


@pytest.mark.parametrize(
    ("tags", "stated", "expected"),
    [
        (TAGS, Subject(), TAGGED),
        (TAGS, Subject(patient_id="p-17", accession="other"), TAGGED),
        ({"Laterality": "R"}, Subject(patient_id="7"), Subject(patient_id="7", eye="right")),
        (TAGS, Subject(patient_id="P-18"), Subject(eye="left")),
        ({"PatientID": "7", "Laterality": "R"}, Subject(eye="left"), Subject(patient_id="7")),
        ({"PatientID": " ", "ImageLaterality": "B"}, Subject(), Subject()),
        ({"PatientID": "7" * 300}, Subject(), Subject()),
        ({"SpecificCharacterSet": "ISO_IR 192", "PatientID": "é\\7"}, Subject(), Subject(patient_id="é\\7")),
    ],
)
def test_tags_identify_a_scan_unless_the_site_contradicts_them(tags, stated, expected):
    assert identify(saved(image(**tags)), stated) == expected


def test_predict_reports_the_subject_and_prints_no_odd_tag(bundle_file, tmp_path):
    content = wrapping(JPEG, **TAGS, SpecificCharacterSet="ISO_IR 100", StudyDate="19990101")
    odd = content.replace(b"ISO_IR 100", b"SECRET 100").replace(b"19990101", b"SECRET!!")
    (tmp_path / "a").write_bytes(odd)
    (tmp_path / "b").write_bytes(JPEG)
    (tmp_path / "c").write_bytes(odd[:-3000])

    done = command("edge-agent", "predict", tmp_path, "--model", bundle_file, "--json", code=1)

    wrapped, plain, cut = rows(done)
    assert wrapped["probabilities"] == plain["probabilities"] is not None
    assert (wrapped["patient_id"], wrapped["eye"]) == ("P-17", "left")
    assert (cut["patient_id"], cut["status"]) == ("P-17", "rejected")
    assert "SECRET" not in done.stdout + done.stderr


def test_a_jpeg_is_screened_without_importing_pydicom(bundle_file, photo_files):
    code = "import sys, edge_agent as e; e.Screener(sys.argv[1]).screen(sys.argv[2]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, bundle_file, photo_files[0]], text=True)
    assert "simplejpeg" in loaded.split() and "pydicom" not in loaded.split()


def test_a_real_archive_with_invalid_uids_opens(data):
    with tarfile.open(data / "sunnybrook" / "SCD0000301.tar.xz") as archive:
        content = archive.extractfile(next(m for m in archive if m.name.endswith(".dcm"))).read()
    frames, _ = read_frames(open_dataset(content))
    np.testing.assert_array_equal(frames[0], pydicom.dcmread(io.BytesIO(content)).pixel_array)
    assert identify(content, Subject()).study_uid
