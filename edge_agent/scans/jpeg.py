"""Decoding a JPEG so that damage is an error. Pillow and OpenCV fill in what is missing and say nothing."""

import numpy as np
import simplejpeg
from PIL import Image

from edge_agent.scans.jpeg_stream import Stream
from edge_agent.scans.pixels import Pixels


def read_jpeg(content: bytes, least_side: int, *, rgb: bool = False) -> tuple[Pixels, int]:
    stream = Stream.parse(content)
    rows, columns, components = stream.shape
    reduction = next((r for r in (8, 4, 2) if min(rows, columns) >= r * least_side), 1)
    width, height = -(-columns // reduction), -(-rows // reduction)
    pixels: Pixels = simplejpeg.decode_jpeg(
        bytes(stream.presumed_rgb() if rgb else stream),
        "CMYK" if components == 4 else "RGB",
        min_width=width,
        min_height=height,
        strict=True,
    )
    if components == 4:
        pixels = np.asarray(Image.frombytes("CMYK", (width, height), (~pixels).tobytes()).convert("RGB"))
    return pixels, reduction
