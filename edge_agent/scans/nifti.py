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

MAX_VOXELS = 2**27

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
        kind = nibabel.Nifti2Image if stream.read(7)[4:] == b"n+2" else nibabel.Nifti1Image
        stream.seek(0)
        # Unchecked, because the check would turn a missing spacing into 1 mm.
        stated: Any = kind.header_class(stream.read(kind.header_class.sizeof_hdr), check=False)  # type: ignore[no-untyped-call]
        if stated["magic"] != stated.single_magic:
            raise ValueError("this is not NIfTI")
        if math.prod(stated.get_data_shape()) > MAX_VOXELS:
            raise Rejected(
                f"The volume has over {MAX_VOXELS:,} voxels, the limit. Export only the cine stack."
            )
        stream.seek(0)
        voxels = np.asarray(kind.from_stream(stream).dataobj).astype(np.float32, casting="same_kind")
        stream.read(1)  # gzip checks its checksum only at the end
        steps = np.abs(stated.get_zooms()[:3]) * _MILLIMETRES.get(stated.get_xyzt_units()[0], 1.0)
    except (
        nibabel.spatialimages.HeaderDataError,
        nibabel.wrapstruct.WrapStructError,
        zlib.error,
        EOFError,
        KeyError,
        OSError,
        TypeError,
        ValueError,
    ) as error:
        raise Rejected(
            "The file is not a whole NIfTI volume or DICOM image. Export the scan again."
        ) from error
    if voxels.ndim not in (3, 4) or not voxels.size or not np.isfinite(voxels).all():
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
