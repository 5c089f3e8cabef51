import io
import struct
import subprocess

import numpy as np
import pytest
from PIL import Image

from cloud_trainer.demo.synthetic import paint
from edge_agent.errors import Rejected
from edge_agent.scans.photo import read_photo
from tests.commands import system_program

JPEG = paint(2, 0)
TABLES, FRAME, SCAN = (JPEG.index(marker) for marker in (b"\xff\xdb", b"\xff\xc0", b"\xff\xda"))
ENCODINGS = [
    "-baseline",
    "-optimize",
    "-progressive",
    "-arithmetic",
    "-restart 1",
    "-sample 4x1",
    "-sample 1x4",
    "-sample 3x2",
    "-sample 2x2,2x1,1x1",
    "-sample 3x1 -progressive",
    "-rgb",
]


def encoded(pixels, options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PPM")
    words = [system_program("cjpeg"), "-quality", "95", *options.split()]
    return subprocess.run(words, input=file.getvalue(), capture_output=True, check=True).stdout


def note(marker, body):
    return JPEG[:2] + struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body + JPEG[2:]


QUIRKS = {
    "stray bytes between markers": JPEG[:TABLES] + b"\0\1\2" + JPEG[TABLES:SCAN] + b"abc" + JPEG[SCAN:],
    "stray bytes after the start": JPEG[:2] + b"\0\0" + JPEG[2:],
    "stray bytes before the end": JPEG[:-2] + b"12345678" + JPEG[-2:],
    "fill bytes": JPEG[:SCAN] + b"\xff" * 99 + JPEG[SCAN:-2] + b"\xff" * 99 + JPEG[-2:],
    "padding before the end": JPEG[:-2] + bytes(999) + JPEG[-2:],
    "padding after the end": JPEG + bytes(999),
    "a trailer": JPEG + b"maker's notes \xff\xd8\xff",
    "broken EXIF": note(0xE1, b"Exif\0\0II*\0\xff\xff\xff\x7fjunk"),
    "EXIF that is not": note(0xE1, b"Exif\0\0junk junk junk"),
    "a broken colour profile": note(0xE2, b"ICC_PROFILE\0"),
    "a broken list of pictures": note(0xE2, b"MPF\0junk"),
    "zeros in a note": note(0xEF, bytes(9000)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_harmless_quirk_changes_nothing(quirk):
    np.testing.assert_array_equal(read_photo(QUIRKS[quirk], 448)[0], read_photo(JPEG, 448)[0])


@pytest.mark.parametrize("options", ENCODINGS)
def test_every_encoding_gives_the_picture(fundus, options):
    content = encoded(fundus, options)
    assert np.abs(read_photo(content, 512)[0] - fundus.astype(int)).mean() < 2
    small, reduction = read_photo(content, 100)
    assert (len(small), reduction) == (len(fundus) // 4, 4)


def test_a_wide_black_border_is_not_a_hole(fundus):
    content = encoded(np.pad(fundus, [(1200, 1200), (0, 0), (0, 0)]), "-optimize -quality 30")
    assert bytes(512) in content
    assert read_photo(content, 512)[0].max() > 100


@pytest.mark.parametrize("options", ["-baseline", "-optimize", "-progressive", "-restart 1", "-sample 3x2"])
def test_damage_anywhere_is_rejected(fundus, options):
    whole = encoded(fundus, options)
    for at in range(2, len(whole) - 600, len(whole) // 40):
        start, rest = whole[:at], len(whole) - at
        hole = start + bytes(512) + whole[at + 512 :]
        for damaged in (
            start,
            start + whole[-2:],
            start + bytes(rest),
            start + bytes(rest) + whole[-2:],
            hole,
        ):
            with pytest.raises(Rejected, match="damaged"):
                read_photo(damaged, 64)


def test_a_header_that_claims_too_many_pixels_is_refused():
    with pytest.raises(Rejected, match="64 megapixels"):
        read_photo(JPEG[: FRAME + 5] + struct.pack(">HH", 60000, 60000) + JPEG[FRAME + 9 :], 448)


def test_endless_scans_are_refused():
    with pytest.raises(Rejected, match="repeated"):
        read_photo(JPEG[:-2] + JPEG[SCAN : SCAN + 20] * 500 + JPEG[-2:], 448)
