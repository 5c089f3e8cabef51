"""Reading NIfTI volumes."""

import gzip
import io
import logging
import math
import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.errors import Rejected, Ungradable
from edge_agent.scans.finding import MAX_SERIES_BYTES

MAX_VOXELS = 2**27
TOO_MANY_VOXELS = (
    f"The scan is over the limit of {MAX_VOXELS:,} voxels or {MAX_SERIES_BYTES >> 20} MB. "
    "Export only the cine stack."
)

_MOST_HEADER_BYTES = 2**24
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}


@dataclass(frozen=True)
class Cine:
    """A stack of slices at one or more phases of the heartbeat."""

    frames: NDArray[np.float32]
    """Phase, slice, row, column."""
    spacing: tuple[float, float]
    """Millimetres between rows, and between columns."""
    slice_mm: float
    """From the middle of one slice to the middle of the next."""
    height_cm: float | None = None
    weight_kg: float | None = None


def read_nifti(content: bytes) -> Cine:
    """The slices lie across the axis with the widest spacing, whichever that is."""
    import nibabel  # slow to import, and only this task needs it

    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)
    try:
        stream = (
            gzip.GzipFile(fileobj=io.BytesIO(content)) if content[:2] == b"\x1f\x8b" else io.BytesIO(content)
        )
        kind = nibabel.Nifti2Header if stream.read(7)[4:] == b"n+2" else nibabel.Nifti1Header
        stream.seek(0)
        # Unchecked, because the check would turn a missing spacing into 1 mm.
        stated: Any = kind(stream.read(kind.sizeof_hdr), check=False)  # type: ignore[no-untyped-call]
        if stated["magic"] != stated.single_magic:
            raise ValueError("this is not NIfTI")
        shape, stored = stated.get_data_shape(), stated.get_data_dtype()
        if math.prod(shape) > MAX_VOXELS or math.prod(shape) * stored.itemsize > MAX_SERIES_BYTES:
            raise Rejected(TOO_MANY_VOXELS)
        stated.set_data_offset(stated.get_data_offset() or stated.single_vox_offset)
        whole = stated.single_vox_offset <= stated.get_data_offset() <= _MOST_HEADER_BYTES
        if not whole or stored.kind not in "iuf" or min(shape, default=0) < 1:
            raise ValueError("the header is damaged")
        with np.errstate(all="ignore"):  # what is not finite is refused below
            voxels = stated.data_from_fileobj(stream).astype(np.float32)
        stream.read(1)  # gzip checks its checksum only at the end
        steps = np.abs(stated.get_zooms()[:3]) * _MILLIMETRES.get(stated.get_xyzt_units()[0], 1.0)
    except (
        nibabel.spatialimages.HeaderDataError,
        nibabel.wrapstruct.WrapStructError,
        zlib.error,
        EOFError,
        KeyError,
        OverflowError,
        OSError,
        TypeError,
        ValueError,
    ) as error:
        raise Rejected(
            "The file is not a whole NIfTI volume or DICOM image. Export the scan again."
        ) from error
    if voxels.ndim not in (3, 4) or not np.isfinite(voxels).all():
        raise Ungradable("The volume is not a stack of slices with a number in each voxel. Export it again.")
    across = 2 - int(steps[::-1].argmax())
    columns, rows = (axis for axis in range(3) if axis != across)
    frames = voxels.reshape(*voxels.shape[:3], -1).transpose(3, across, rows, columns)
    return Cine(
        np.ascontiguousarray(frames), (float(steps[rows]), float(steps[columns])), float(steps[across])
    )


def join_phases(diastole: Cine, systole: Cine) -> Cine:
    steps = [(*cine.spacing, cine.slice_mm) for cine in (diastole, systole)]
    if (
        diastole.frames.shape != systole.frames.shape
        or len(diastole.frames) > 1
        or not np.allclose(steps[0], steps[1], 0.01)
    ):
        raise Ungradable("The _ed and _es files are not two phases of one stack. Export them again.")
    return replace(diastole, frames=np.concatenate([diastole.frames, systole.frames]))
