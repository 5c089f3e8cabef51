"""Opening DICOM within limits. pydicom is slow to import, so import this only once `is_dicom` says so."""

import io
import logging
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate, generate_frames
from pydicom.filereader import read_dataset
from pydicom.multival import MultiValue
from pydicom.pixels.decoders.base import get_decoder
from pydicom.valuerep import STANDARD_VR

from edge_agent.errors import DiascreenError, Rejected
from edge_agent.result import Eye, Subject
from edge_agent.scans.dicom_frames import vetted
from edge_agent.scans.finding import MAX_FILE_BYTES
from edge_agent.scans.pixels import check_pixels
from edge_agent.scans.subject import as_identifier

# pydicom's plugin for each, named so that whatever else is installed cannot change a result.
_PLUGINS = {
    uid.ExplicitVRLittleEndian: "",
    uid.ImplicitVRLittleEndian: "",
    uid.DeflatedExplicitVRLittleEndian: "",
    uid.ExplicitVRBigEndian: "",
    uid.JPEGLSLossless: "pyjpegls",
    uid.JPEG2000Lossless: "pylibjpeg",
    uid.HTJ2KLossless: "pylibjpeg",
    uid.HTJ2KLosslessRPCL: "pylibjpeg",
    uid.JPEGLosslessSV1: "gdcm",
    uid.JPEGLossless: "gdcm",
    uid.RLELossless: "pydicom",
    uid.JPEGBaseline8Bit: "pillow",
    uid.JPEGLSNearLossless: "pyjpegls",
    uid.JPEG2000: "pylibjpeg",
    uid.HTJ2K: "pylibjpeg",
    uid.JPEGExtended12Bit: "pillow",
}
TRANSFER_SYNTAXES = tuple(syntax for syntax in _PLUGINS if syntax != uid.JPEGExtended12Bit)
"""What to offer a sender, lossless first. JPEG Extended is left out, as only its 8-bit form can be read."""

MAX_FRAMES = 10_000

_IMAGE_GROUP = 0x0028
_PIXEL_GROUP = 0x7FE0
_INFLATED_AT_ONCE = 4096
_FOLLOWS_PIXELS = re.compile(rb"\xfa\xff\xfa\xff|\xfc\xff\xfc\xff|.[\x7f-\xff].\x00", re.DOTALL)
"""Signatures, padding, or the start of a later group."""
_MOST_READS = 900_000  # about 300,000 tags
_MOST_ITEMS = 100_000
_ITEM = b"\xfe\xff\x00\xe0"
_TOO_MANY_TAGS = "The DICOM file is damaged, or has too many tags. Export it again."
_EYES: dict[str, Eye] = {"L": "left", "R": "right"}

# pydicom quotes the value of any tag that it finds odd, in its log and in a warning.
logging.getLogger("pydicom").disabled = True
logging.getLogger("pydicom").setLevel(logging.CRITICAL + 1)
warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE


@contextmanager
def rejecting_damage() -> Iterator[None]:
    """Tags are parsed as they are used, and may raise anything, with their value in the message."""
    try:
        yield
    except DiascreenError:
        raise
    except Exception:
        raise Rejected("The DICOM file is cut short or damaged. Export it again.") from None


def open_dataset(content: bytes, *, pixels: bool = True) -> Dataset:
    """Raises `Rejected`. Invalid UIDs and dates pass, as does a file with no preamble."""
    with rejecting_damage():
        file = _Rationed(content)
        file.seek(132 if content[128:132] == b"DICM" else 0)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
        if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            inflated = _inflate(content[file.tell() :])
            dataset = read_dataset(_Rationed(inflated), False, True)
            if pixels:
                _require_whole_pixels(dataset, inflated)
            dataset.file_meta = FileMetaDataset(meta)
        else:
            dataset = pydicom.dcmread(_Rationed(content), stop_before_pixels=not pixels, force=True)
        # A sequence of stated length is parsed only when it is used, and so is not rationed.
        unrationed = (value for tag, value in _unparsed(dataset) if tag >> 16 != _PIXEL_GROUP)
        if sum(value.count(_ITEM) for value in unrationed) > _MOST_ITEMS:
            raise Rejected(_TOO_MANY_TAGS)
        if not dataset.file_meta.get("TransferSyntaxUID"):
            implicit, little = dataset.original_encoding
            explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
            dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
        return dataset


def held_bytes(dataset: Dataset) -> int:
    """Of a dataset that has just been opened. A deflated one may hold a thousand times its file's size."""
    return sum(len(value) for _, value in _unparsed(dataset))


def subject_of(dataset: Dataset) -> Subject:
    with rejecting_damage():
        sides = {_text(dataset, keyword) for keyword in ("ImageLaterality", "Laterality")} - {None}
        return Subject(
            patient_id=_text(dataset, "PatientID"),
            accession=_text(dataset, "AccessionNumber"),
            eye=_EYES.get(str(sides.pop()).upper()) if len(sides) == 1 else None,
            study_uid=_text(dataset, "StudyInstanceUID"),
        )


def count_frames(dataset: Dataset) -> int:
    """Raises `Rejected` unless the dataset holds an image that can be decoded within the limits."""
    with rejecting_damage():
        if not dataset.get("PixelData"):
            raise Rejected("The DICOM file holds no image, or is cut short. Export the image again.")
        syntax = dataset.file_meta.TransferSyntaxUID
        if syntax not in _PLUGINS or (syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8):
            raise Rejected("The DICOM file's compression cannot be read. Export it uncompressed.")
        if dataset.SamplesPerPixel not in (1, 3) or dataset.BitsAllocated not in (8, 16):
            raise Rejected("The DICOM image is not grey or colour of 8 to 16 bits. Export it as such.")
        return stated_frames(dataset)


def stated_frames(dataset: Dataset) -> int:
    """From the tags alone. Raises `Rejected` if they hold too many pixels."""
    with rejecting_damage():
        frames = max(int(dataset.get("NumberOfFrames") or 1), 1)
        if frames > MAX_FRAMES:
            raise Rejected(f"The DICOM file is over the limit of {MAX_FRAMES:,} frames. Export fewer.")
        check_pixels(frames * (dataset.get("Rows") or 0) * (dataset.get("Columns") or 0))
        return frames


def compressed_frames(dataset: Dataset) -> list[bytes]:
    """Each frame's bytes, once they are known to be safe to decode."""
    with rejecting_damage():
        count = count_frames(dataset)
        frames = list(generate_frames(dataset.PixelData, number_of_frames=count))
        if len(frames) != count:
            raise ValueError("the number of frames is not as stated")
        return [vetted(frame, dataset) for frame in frames]


def read_frames(dataset: Dataset) -> tuple[NDArray[Any], str]:
    """Stored values by frame, row, column and, for colour, sample; and their photometric interpretation."""
    with rejecting_damage():
        syntax = dataset.file_meta.TransferSyntaxUID
        count_frames(dataset)
        if syntax.is_encapsulated:
            frames, dataset = compressed_frames(dataset), dataset.group_dataset(_IMAGE_GROUP)
            dataset.PixelData = encapsulate(frames)
        values, found = get_decoder(syntax).as_array(dataset, raw=True, decoding_plugin=_PLUGINS[syntax])
        several = int(found["number_of_frames"]) > 1
        return values if several else values[None], str(found["photometric_interpretation"])


def _unparsed(dataset: Dataset) -> Iterator[tuple[int, bytes]]:
    return ((raw.tag, raw.value) for raw in dataset.values() if isinstance(raw.value, bytes))


def _text(dataset: Dataset, keyword: str) -> str | None:
    value = dataset.get(keyword) or ""
    return as_identifier(("\\".join(value) if isinstance(value, MultiValue) else str(value)).strip(" \0"))


def _inflate(deflated: bytes) -> bytes:
    """Measured first, a little at a time, so that a bomb takes no memory."""
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    for start in range(0, len(deflated), _INFLATED_AT_ONCE):
        size += len(inflater.decompress(deflated[start : start + _INFLATED_AT_ONCE]))
        if size > MAX_FILE_BYTES:
            raise Rejected(
                f"The DICOM file unpacks to over the limit of {MAX_FILE_BYTES >> 20} MB. Export it smaller."
            )
        if inflater.eof:
            break
    return zlib.decompress(deflated, -zlib.MAX_WBITS, size)


def _require_whole_pixels(dataset: Dataset, inflated: bytes) -> None:
    """Deflate has no checksum. Damage changes its length, which leaves pixels where only a tag may follow."""
    if isinstance(stored := dataset.get_item("PixelData"), RawDataElement):
        end = stored.value_tell + stored.length
        tag, kind = inflated[end : end + 4], inflated[end + 4 : end + 6].decode("latin-1")
        cut = end > len(inflated) and stored.length != 0xFFFFFFFF  # which means "not stated"
        if cut or (tag and not (kind in STANDARD_VR and _FOLLOWS_PIXELS.fullmatch(tag))):
            raise ValueError("the pixels are not as long as stated")


class _Rationed(io.BytesIO):
    """Stops pydicom from spending minutes and gigabytes on millions of empty tags."""

    _reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads += 1
        if self._reads > _MOST_READS:
            raise Rejected(_TOO_MANY_TAGS)
        return super().read(size)
