"""Decoding a JPEG so that damage is an error. Pillow and OpenCV fill in what is missing and say nothing."""

import io
import re
from contextlib import suppress

import numpy as np
import simplejpeg
from PIL import Image

from edge_agent.scans.jpeg_stream import Stream
from edge_agent.scans.pixels import Pixels

_SPARE = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_MOST_SPARE_BYTES = 8


def read_jpeg(content: bytes, least_side: int, *, rgb: bool = False) -> tuple[Pixels, int]:
    """Pixels as stored, and by how many times they were reduced. Raises `ValueError` on damage.

    `rgb` says that the samples are RGB unless the stream says otherwise.
    """
    stream = Stream.parse(content)
    stream = stream.presumed_rgb() if rgb else stream
    reduction = next((r for r in (8, 4, 2) if min(stream.shape[:2]) >= r * least_side), 1)
    if stream.last_scan.endswith(bytes(_MOST_SPARE_BYTES)):
        with suppress(ValueError):  # the zeros are padding if the picture is whole without them
            unpadded = stream.ending_in(stream.last_scan.rstrip(b"\0") + bytes(2))
            return _decode_whole(unpadded, reduction), reduction
    return _decode_whole(stream, reduction), reduction


def _decode_whole(stream: Stream, reduction: int) -> Pixels:
    if stream.has_hole():
        raise ValueError("a part of it is blank")
    try:
        simplejpeg.decode_jpeg_header(bytes(stream))
    except (ValueError, KeyError):  # TurboJPEG knows only the usual kinds of chroma subsampling
        return _decode_unusual(stream, reduction)
    try:
        return _decode(stream, reduction)
    except ValueError as error:
        # Some encoders leave bytes after the picture. Many would mean that damage ended the picture early.
        spare = _SPARE.search(str(error))
        if not spare or int(spare[1]) > _MOST_SPARE_BYTES:
            raise
        return _decode(stream.ending_in(stream.last_scan[: -int(spare[1])]), reduction)


def _decode(stream: Stream, reduction: int) -> Pixels:
    """simplejpeg raises libjpeg's warnings."""
    rows, columns, components = stream.shape
    width, height = -(-columns // reduction), -(-rows // reduction)
    pixels: Pixels = simplejpeg.decode_jpeg(
        bytes(stream), "CMYK" if components == 4 else "RGB", min_width=width, min_height=height, strict=True
    )
    if components == 4:  # the inks are stored inverted
        return np.asarray(Image.frombytes("CMYK", (width, height), (~pixels).tobytes()).convert("RGB"))
    return pixels


def _decode_unusual(stream: Stream, reduction: int) -> Pixels:
    """Pillow hides libjpeg's warnings, so see for ourselves that the picture ends where its data does."""

    def decode(part: Stream) -> Pixels:
        with Image.open(io.BytesIO(bytes(part)), formats=["JPEG"]) as image:
            image.draft(None, (image.width // reduction, image.height // reduction))
            return np.asarray(image.convert("RGB"))

    first = stream.first_scan()
    pixels = decode(first)
    longer = decode(first.ending_in(first.last_scan + bytes(range(1, 255))))
    shorter = decode(first.ending_in(first.last_scan[: -4 * _MOST_SPARE_BYTES]))
    if not np.array_equal(pixels, longer) or np.array_equal(pixels, shorter):
        raise ValueError("its data does not fit its size")
    return pixels if first == stream else decode(stream)
