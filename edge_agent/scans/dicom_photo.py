"""A DICOM image as a photo."""

import cv2
import numpy as np
from pydicom import uid
from pydicom.pixels.processing import apply_color_lut

from edge_agent.errors import Rejected
from edge_agent.scans.dicom import (
    compressed_frames,
    count_frames,
    open_dataset,
    read_frames,
    rejecting_damage,
)
from edge_agent.scans.jpeg import read_jpeg
from edge_agent.scans.pixels import SEVERAL, Pixels, to_8_bits


def read_dicom_photo(content: bytes, least_side: int) -> tuple[Pixels, int]:
    dataset = open_dataset(content)
    if count_frames(dataset) > 1:
        raise Rejected(SEVERAL)
    with rejecting_damage():
        colours = dataset.PhotometricInterpretation
        if dataset.file_meta.TransferSyntaxUID in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit):
            # As a JPEG file is read: strictly, and to the same pixels.
            pixels, reduction = read_jpeg(compressed_frames(dataset)[0], least_side, rgb=colours == "RGB")
            return ~pixels if colours == "MONOCHROME1" else pixels, reduction
        frames, colours = read_frames(dataset)
        if len(frames) > 1:
            raise Rejected(SEVERAL)
        values, bits = frames[0], dataset.BitsStored
        if colours == "PALETTE COLOR":
            values = apply_color_lut(values, dataset)[..., :3]
            colours, bits = "RGB", 8 * values.itemsize
        if values.dtype.kind == "i":  # signed samples start either at zero or at the bottom of their range
            values = values.astype(np.int32) + (2 ** (bits - 1) if values.min() < 0 else 0)
        return _to_rgb(to_8_bits(values, bits), colours), 1


def _to_rgb(pixels: Pixels, colours: str) -> Pixels:
    if colours in ("MONOCHROME1", "MONOCHROME2") and pixels.ndim == 2:
        return np.dstack([~pixels if colours == "MONOCHROME1" else pixels] * 3)
    if colours in ("YBR_FULL", "YBR_FULL_422"):
        return np.asarray(cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), np.uint8)
    if colours == "RGB" and pixels.ndim == 3:
        return pixels
    raise Rejected("The DICOM image's colour model cannot be read. Export it as RGB.")
