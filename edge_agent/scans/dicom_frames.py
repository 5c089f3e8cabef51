"""Checking a compressed frame first: decoders believe its header, and most fill in damage or abort."""

import simplejpeg
from openjpeg.utils import get_parameters
from pydicom import Dataset, uid

from edge_agent.scans.jpeg_stream import Stream

_SECTOR = bytes(512)  # neither arithmetic nor run-length coding gives so many zeros in a row
_LOSSLESS_FRAME = 0xC3


def vetted(frame: bytes, dataset: Dataset) -> bytes:
    """The frame as a decoder should get it. Raises `ValueError` if it is damaged or not what the tags say."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax == uid.RLELossless:
        _require(_SECTOR not in frame)
        return frame
    shape = dataset.Rows, dataset.Columns, dataset.SamplesPerPixel
    if syntax in uid.JPEG2000TransferSyntaxes:
        header = get_parameters(frame)
        _require((header["rows"], header["columns"], header["samples_per_pixel"]) == shape)
        _require(header["precision"] <= dataset.BitsAllocated)
        _require(0 <= frame.rfind(b"\xff\xd9") < (frame + _SECTOR).find(_SECTOR))
        return frame
    stream = Stream.parse(frame)
    bits = stream.frame.body[0]
    _require(stream.shape == shape and 2 <= bits <= dataset.BitsAllocated)
    if syntax in uid.JPEGLSTransferSyntaxes:  # CharLS finds damage itself
        return frame
    if syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1):
        _require(stream.frame.marker == _LOSSLESS_FRAME and (bits > 8) == (dataset.BitsAllocated > 8))
        _require(1 <= dataset.BitsStored <= dataset.BitsAllocated and dataset.PixelRepresentation in (0, 1))
        _require((dataset.PhotometricInterpretation in ("RGB", "YBR_FULL")) == (shape[2] == 3))
        colours = "RGB" if shape[2] == 3 else "GRAY"
        simplejpeg.decode_jpeg(bytes(stream.as_8_bit_lossless()), colours, strict=True)
        stream = stream.unmarked()  # GDCM aborts the process on one that it does not know
    return bytes(stream)


def _require(sound: bool) -> None:
    if not sound:
        raise ValueError("a frame is damaged, or disagrees with the tags")
