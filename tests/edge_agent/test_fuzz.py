"""Whatever is done to an input, its parser gives a sound value or an error in the user's words.

FUZZ_EXAMPLES=20000 runs it for longer.
"""

import gzip
import io
import os
import zipfile
from contextlib import suppress
from datetime import datetime
from pathlib import PurePath

import nibabel
import numpy as np
import openpyxl
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from edge_agent.bundle import Bundle
from edge_agent.bundle.release_file import ReleaseFile, write_releases
from edge_agent.bundle.signature import Release
from edge_agent.errors import DiascreenError, Rejected, Ungradable
from edge_agent.identity.token import Token
from edge_agent.intake.pattern import PathPattern
from edge_agent.result import Subject
from edge_agent.scans import identify
from edge_agent.scans.kinds import kind_of
from edge_agent.scans.photo import read_photo
from edge_agent.scans.series import gather_series, read_cine
from edge_agent.settings import agent_settings
from edge_agent.tasks.heart_risk.rows import gather_rows
from edge_agent.wire.limits import check_text
from edge_agent.wire.v1.releases_pb2 import CurrentReleases
from edge_agent.zips import pack, unpack
from tests import hearts
from tests.edge_agent.agents import PATTERN, bytes_of, dicom_of
from tests.fleet import inert_bundle

pytestmark = pytest.mark.filterwarnings("ignore")
fuzzing = settings(derandomize=True, deadline=None, max_examples=int(os.environ.get("FUZZ_EXAMPLES", 150)))

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
ODD = [
    b"",
    b"\0",
    b"\xff",
    b"\x0c",
    b"\x0e",
    b"\x7f\x7f",
    b"\x80\x7f",
    b"\xff" * 4,
    bytes(4),
    b'"',
    b"\r",
    b"\\",
]


@st.composite
def damage(draw):
    """A function that overwrites, inserts or cuts at a few places."""
    chance, kinds = draw(st.randoms(use_true_random=True)), ["overwrite"] * 6 + ["insert", "delete", "cut"]

    def damaged(content):
        for _ in range(chance.randint(1, 3)):
            ends = chance.choice([(0, 130), (0, 700), (len(content) - 200, len(content)), (0, len(content))])
            at, kind = max(chance.randint(*ends), 0), chance.choice(kinds)
            junk = chance.choice(ODD) if chance.random() < 0.5 else chance.randbytes(chance.randint(1, 2))
            rest = {"overwrite": len(junk), "insert": 0, "delete": len(junk) + 4, "cut": len(content)}[kind]
            content = content[:at] + junk + content[at + rest :]
        return content

    return damaged


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def deflated(members):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

    return written(write)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "config.toml"


@pytest.fixture(scope="module")
def photos():
    image = Image.fromarray(np.random.default_rng(0).integers(0, 255, (32, 40, 3), np.uint8))
    jpegs = [
        written(lambda file, options=options: image.save(file, "JPEG", **options))
        for options in ({}, {"progressive": True}, {"restart_marker_rows": 1, "subsampling": 0})
    ]
    plain, packed, wrapped, rle, ls, j2k = datasets = [dicom_of(io.BytesIO(jpegs[0])) for _ in range(6)]
    for dataset in datasets:
        dataset.StudyInstanceUID = dataset.SeriesInstanceUID = dataset.SOPInstanceUID = "1.2.3"
    plain.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    packed.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    wrapped.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    wrapped.PixelData, wrapped.PhotometricInterpretation = encapsulate(jpegs[:1]), "YBR_FULL_422"
    for dataset, syntax in ((rle, uid.RLELossless), (ls, uid.JPEGLSLossless), (j2k, uid.JPEG2000Lossless)):
        dataset.compress(syntax, generate_instance_uid=False)
    dicoms = list(map(bytes_of, datasets))
    assert all(read_photo(whole, 16)[0].size for whole in jpegs + dicoms)  # or refusing all would pass
    return {"JPEG": jpegs, "DICOM": dicoms}


@pytest.mark.parametrize("kind", ["JPEG", "DICOM"])
@fuzzing
@given(st.integers(0, 5), damage())
def test_photos(photos, kind, which, damaged):
    whole = photos[kind][which % len(photos[kind])]
    content = whole[:132] + damaged(whole[132:]) if kind == "DICOM" else damaged(whole)
    assert kind_of(content).name
    with suppress(Rejected):
        check_text("patient_id", identify(content, Subject()).patient_id or "")
        pixels, _ = read_photo(content, 16)
        assert (pixels.dtype, pixels.ndim, pixels.shape[2]) == (np.uint8, 3, 3) and pixels.size


def require_a_stack(content):
    with suppress(Rejected, Ungradable):
        frames = read_cine(content).frames
        assert frames.ndim == 4 and frames.size


@fuzzing
@given(st.sampled_from([nibabel.Nifti1Image, nibabel.Nifti2Image]), st.integers(0, 2), damage())
def test_nifti(kind, layer, damaged):
    whole = kind(np.arange(120, dtype=np.int16).reshape(5, 4, 3, 2), np.diag([2, 2, 8, 1])).to_bytes()
    zipped = gzip.compress(whole, mtime=0)
    packed = pack({"a.nii.gz": zipped, "body.json": b'{"height_cm":170,"weight_kg":70}'})
    content = [whole, zipped, packed][layer]
    assert read_cine(content).frames.size
    require_a_stack(damaged(content))


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    images = np.arange(96, dtype=np.int16).reshape(2, 3, 4, 4)
    tags = {"PatientSize": 1.7, "PatientWeight": 70, "SOPInstanceUID": "1.2.3"}
    files = hearts.write_series(tmp_path_factory.mktemp("series"), images, **tags)
    (whole,) = gather_series(files)
    assert read_cine(whole.read_bytes()).frames.size
    return [file.read_bytes() for file in files]


@fuzzing
@given(damage())
def test_dicom_series(series, damaged):
    for scan in gather_series([series[0][:132] + damaged(series[0][132:]), *series[1:]]):
        require_a_stack(scan.read_bytes())


@pytest.fixture(scope="module")
def tables():
    lines = [f"mrn,{hearts.HEADER}", f"007,{hearts.WELL}", f"008,{hearts.ILL}"]
    workbook = openpyxl.Workbook()
    for line in lines:
        workbook.active.append(line.split(","))
    parts = dict(unpack(written(workbook.save), 10**6, AssertionError()))
    del parts["docProps/core.xml"]  # it holds the time
    return "\n".join(lines).encode(), parts


@fuzzing
@given(st.sampled_from(["text", "text", "zip", "xl/worksheets/sheet1.xml", "xl/workbook.xml"]), damage())
def test_tables(tables, part, damaged):
    text, parts = tables
    if part in parts:
        content = pack(parts | {part: damaged(parts[part])})
    else:
        content = damaged(text if part == "text" else deflated(parts))
    scans = list(gather_rows([content]))
    assert scans
    for scan in scans:
        assert scan.fault or len(list(gather_rows([scan.read_bytes()]))) == 1


@fuzzing
@given(st.booleans(), damage())
def test_bundles(file, compressed, damaged):
    parts = inert_bundle().parts
    file.write_bytes(damaged(deflated(parts) if compressed else pack(parts)))
    with suppress(DiascreenError):
        assert Bundle.open(file).parts == parts


@fuzzing
@given(damage())
def test_release_files(file, damaged):
    bundle = inert_bundle()
    release = Release.of(bundle, 1)
    parts = {part.digest: bundle.parts[name] for name, part in release.parts.items()}
    write_releases(file, CurrentReleases(releases=[release.sign(KEY)]), parts)
    file.write_bytes(damaged(file.read_bytes()))
    with suppress(DiascreenError):
        carried = ReleaseFile(file)
        for signed in carried.current.releases:
            assert Release.verify(signed, KEY.public_key(), "north") == release
            fetched = {name: b"".join(carried.fetch(part.digest, 0)) for name, part in release.parts.items()}
            assert release.assemble(fetched).parts == bundle.parts


@pytest.fixture(scope="module")
def token():
    """The same on every run, which an ECDSA signature would not be."""
    key, day = ec.derive_private_key(7, ec.SECP256R1()), datetime(2026, 1, 1)
    name = x509.Name.from_rfc4514_string("CN=hub")
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, day, day).sign(KEY, None)
    keys = {"authority": signed, "certificate": signed, "key": key}
    return Token(host="127.0.0.1", grpc_port=1, role="device", sites=("north",), **keys).encode()


@fuzzing
@given(st.randoms(use_true_random=True))
def test_tokens(token, chance):
    at = chance.randrange(chance.choice([100, len(token)]))
    typed = token[:at] + chance.choice(["", "é", "=", *token]) + token[at + 1 :]
    with suppress(DiascreenError):
        decoded = Token.decode(typed)
        assert Token.decode(decoded.encode()).sites == decoded.sites


PIECES = ["(?P<patient_id>", "(?P<eye>", "(?P<accession>", *"()[]^$/|*+?.\\_a", r"\d+", "[^/]+", ")", "{2}"]


@fuzzing
@given(
    st.just(PATTERN) | st.lists(st.sampled_from(PIECES), max_size=8).map("".join),
    st.lists(st.sampled_from([b"ecg", b"/", b"/", b"7_left", b"\xe9" * 70, b" ", b"a", b"\n"]), max_size=6),
)
@example("(?P<patient_id>a{99999999999})", [])
def test_patterns(expression, path):
    with suppress(DiascreenError):
        found = identify(b"", PathPattern(expression).subject(PurePath(os.fsdecode(b"".join(path)))))
        check_text("patient_id", found.patient_id or "")
        assert found.eye in (None, "left", "right") and found.patient_id != ""


@fuzzing
@given(damage())
def test_settings(file, damaged):
    text = b"dicom_port = 104\ndicom_callers = ['A@10.0.0.0/8']\npacs = 'B@pacs:104'\nreview_share = 0.1\n"
    file.write_bytes(damaged(text))
    with suppress(DiascreenError):
        assert 0 <= agent_settings(file.parent).review_share <= 1
