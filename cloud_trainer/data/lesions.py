"""Lesions that experts outlined, lifted out of their photos so that they can be laid into others."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator

from cloud_trainer.data.cameras import reframe
from cloud_trainer.data.labels import FILE_HEADINGS, Folder
from edge_agent.errors import DiascreenError
from edge_agent.scans import read_scan
from edge_agent.scans.photo import Pixels, read_photo
from edge_agent.scans.table import read_table
from edge_agent.tasks.retina.field import cut_out, read_field

KINDS = ("microaneurysm", "haemorrhage", "hard exudate", "soft exudate")
"""In the order of a mask's bits."""

_UNCHANGED = 64


@dataclass(frozen=True)
class Lesions:
    bits: Pixels
    """A bit for each kind, over the photo's field of view."""
    tint: Pixels
    """The photo over the same photo without its lesions, times `_UNCHANGED`."""


def lesion_files(table: Path) -> dict[Path, Path]:
    """Each photo's mask, from a table with the columns `file` and `mask`."""
    folder, masks = Folder(table.parent), {}
    for row in read_table(table, {"file": FILE_HEADINGS, "mask": ("lesions",)}, ("file", "mask")):
        try:
            masks[folder.find(row.cells["file"])] = folder.find(row.cells["mask"])
        except ValueError as fault:
            raise DiascreenError(f"{row.place}: {fault}") from fault
    return masks


def read_lesions(photo: Path, mask: Path, size: int) -> Lesions:
    field = read_field(read_scan(photo), size)
    outlined = read_photo(read_scan(mask), least_side=2**16)[0][..., 0]
    bits = np.zeros_like(field.mask)
    for bit in range(len(KINDS)):
        covered = cut_out((outlined >> bit & 1) * np.uint8(255), field.box, size) > 50
        bits |= covered * field.mask << bit
    around = cv2.dilate(np.minimum(bits, 1), np.ones((5, 5), np.uint8)) * field.mask
    healed = cv2.inpaint(field.pixels, around, 3, cv2.INPAINT_TELEA)
    tint = _UNCHANGED * (field.pixels + 10.0) / (healed + 10.0)
    return Lesions(bits, np.clip(tint.round(), 0, 255).astype(np.uint8))


def paste(pixels: Pixels, mask: Pixels, lesions: Lesions, rng: Generator) -> tuple[Pixels, Pixels]:
    """A photo with the lesions of one region of another laid into it, and their bits."""
    tint, layers = reframe(lesions.tint, np.dstack([np.ones_like(mask), lesions.bits]), rng)
    # Often only a part is taken, since the disease that is hard to see is the sparse kind.
    region = cv2.resize(rng.random((5, 5), np.float32), mask.shape, interpolation=cv2.INTER_CUBIC)
    bits = layers[..., 1] * (region > rng.uniform(0, 0.7)) * mask
    around = cv2.blur(cv2.dilate(np.minimum(bits, 1), np.ones((5, 5), np.uint8)).astype(np.float32), (3, 3))
    factor = 1 + (around * layers[..., 0])[..., None] * rng.uniform(0.7, 1.1) * (
        tint / np.float32(_UNCHANGED) - 1
    )
    return np.clip((pixels + 10.0) * factor - 10, 0, 255).astype(np.uint8), cast(Pixels, bits)
