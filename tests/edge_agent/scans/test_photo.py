import io

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from edge_agent.errors import Rejected
from edge_agent.scans import find_scans
from edge_agent.scans.photo import read_photo


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("RGB", "PNG"),
        ("RGBA", "PNG"),
        ("RGB", "TIFF"),
        ("CMYK", "TIFF"),
        ("RGB", "BMP"),
        ("RGB", "WEBP"),
        ("CMYK", "JPEG"),
    ],
)
def test_every_format_gives_the_same_picture(fundus, mode, kind):
    pixels, _ = read_photo(
        saved(
            Image.fromarray(fundus).convert(mode),
            kind,
            lossless=True,
            **({"quality": 100} if kind == "JPEG" else {}),
        ),
        512,
    )
    assert np.abs(pixels.astype(int) - fundus).mean() < (1 if kind == "JPEG" else 1e-9)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_honoured(fundus, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(Image.fromarray(fundus[100:200, 200:350]), kind, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))), int)
    assert np.abs(read_photo(content, 512)[0] - expected).max() <= 2


def test_a_large_jpeg_is_decoded_at_a_reduced_size(fundus):
    pixels, reduction = read_photo(saved(Image.fromarray(fundus).resize((3001, 2001)), "JPEG"), 448)
    assert (pixels.shape, reduction) == ((501, 751, 3), 4)


@pytest.mark.parametrize("kind", [".png", ".tiff"])
@pytest.mark.parametrize("factor", [1, 4, 16, 64, 256, 257])
def test_deep_samples_give_the_same_picture(fundus, kind, factor):
    deep = fundus.astype(np.uint16) * factor
    opaque = np.dstack([deep[..., ::-1], np.full_like(deep[..., 0], 255 * factor)])
    for stored, expected in [
        (deep[..., ::-1], fundus),
        (opaque, fundus),
        (deep[..., 0], fundus[..., [0] * 3]),
    ]:
        np.testing.assert_array_equal(read_photo(cv2.imencode(kind, stored)[1].tobytes(), 512)[0], expected)


def test_a_dark_16_bit_photo_is_not_brightened(fundus):
    dark = fundus // 20
    content = cv2.imencode(".png", dark[..., ::-1].astype(np.uint16) * 257)[1].tobytes()
    np.testing.assert_array_equal(read_photo(content, 512)[0], dark)


@pytest.mark.parametrize("orientation", [3, 6, 7])
def test_a_16_bit_tiff_is_turned_once(fundus, orientation):
    file, turned, part = io.BytesIO(), [(0x0112, "H", 1, orientation)], fundus[100:200, 200:350]
    pytest.importorskip("tifffile").imwrite(file, part.astype(np.uint16) * 257, extratags=turned)
    shallow = saved(Image.fromarray(part), "TIFF", tiffinfo={0x0112: orientation})
    np.testing.assert_array_equal(read_photo(file.getvalue(), 512)[0], read_photo(shallow, 512)[0])


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "MPO"])
def test_a_file_of_two_photos_is_rejected(fundus, kind):
    other = Image.fromarray(fundus[::-1])
    with pytest.raises(Rejected, match="several pictures"):
        read_photo(saved(Image.fromarray(fundus), kind, save_all=True, append_images=[other]), 512)


@pytest.mark.parametrize(("kind", "alone"), [("TIFF", "TIFF"), ("MPO", "JPEG")])
def test_a_preview_is_not_a_second_photo(fundus, kind, alone):
    image = Image.fromarray(fundus)
    content = saved(image, kind, save_all=True, append_images=[image.reduce(4)])
    np.testing.assert_array_equal(read_photo(content, 512)[0], read_photo(saved(image, alone), 512)[0])


def test_a_png_with_a_hole_is_rejected(fundus):
    content = saved(Image.fromarray(fundus), "PNG", compress_level=0)
    with pytest.raises(Rejected, match="damaged"):
        read_photo(content[:9000] + bytes(512) + content[9512:], 512)


def test_too_many_pixels_are_refused():
    with pytest.raises(Rejected, match="64 megapixels"):
        read_photo(saved(Image.new("1", (9000, 8000)), "PNG"), 448)


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "BMP", "WEBP"]),
    st.integers(0, 400),
    st.binary(min_size=1, max_size=4),
)
def test_any_damage_gives_pixels_or_a_rejection(kind, at, junk):
    content = saved(Image.linear_gradient("L").resize((32, 32)).convert("RGB"), kind)
    try:
        pixels, _ = read_photo(content[:at] + junk + content[at + len(junk) :], 448)
    except Rejected as rejection:
        assert "Export" in str(rejection)
    else:
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)


def test_folders_yield_all_but_side_files_even_with_a_looping_link(tmp_path):
    (tmp_path / "day").mkdir()
    for name in ("a.JPG", "day/b", "Thumbs.db", "day/._b", "c.jpg.part"):
        (tmp_path / name).touch()
    (tmp_path / "day" / "up").symlink_to(tmp_path)
    assert list(find_scans([tmp_path])) == [tmp_path / "a.JPG", tmp_path / "day" / "b"]
