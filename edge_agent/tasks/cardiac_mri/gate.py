"""Refusing a stack that is not a whole heart in short-axis view."""

import cv2
import numpy as np

from edge_agent.bundle.manifest import Section, Share
from edge_agent.errors import Ungradable
from edge_agent.scans.nifti import Cine
from edge_agent.tasks.cardiac_mri.outline import NO_HEART, Outline
from edge_agent.tasks.cardiac_mri.window import LV, MYOCARDIUM, Masks

_LEAST_PHASES = 8
_PLAUSIBLE = {"lv_edv_ml": (30, 700), "rv_edv_ml": (20, 700), "lv_mass_g": (20, 600)}


class Limits(Section):
    confidence: Share = 0.75
    """The least mean probability of the classes given to the heart's pixels."""
    apex: Share = 0.6
    """The widest that the cavity may be at the ventricle's narrower end, as a share of its largest area."""
    length_mm: float = 45
    """The least length of the left ventricle."""


def check_stack(cine: Cine) -> None:
    phases, slices, *shape = cine.frames.shape
    if phases != 2 and phases < _LEAST_PHASES:
        raise Ungradable(
            "The scan is incomplete. Send NAME_ed.nii and NAME_es.nii together, "
            f"or a cine series of {_LEAST_PHASES} or more phases."
        )
    sides = np.multiply(shape, cine.spacing)
    pixels = all(0.3 <= step <= 4 for step in cine.spacing) and sides.min() >= 100 and sides.max() <= 800
    if not (pixels and 2 <= cine.slice_mm <= 20 and 4 <= slices <= 64 and phases <= 100):
        raise Ungradable(
            "The stack's size or voxel spacing is not that of a cardiac cine scan. "
            "Export the whole short-axis stack with its spacing."
        )
    if not np.ptp(cine.frames, axis=(2, 3)).all():
        raise Ungradable("The scan is incomplete: a slice is blank. Export it again.")


def check_heart(cine: Cine, found: Outline, measured: dict[str, float], limits: Limits) -> None:
    confidence = found.chances.max(axis=-1)[found.masks > 0].mean()
    plausible = all(low <= measured[name] <= high for name, (low, high) in _PLAUSIBLE.items())
    if confidence < limits.confidence or not plausible:
        raise Ungradable(NO_HEART)
    if not _covers_ventricle(found.masks[0], found.window.pixel_mm, cine.slice_mm, limits):
        raise Ungradable("The stack does not cover the heart from base to apex. Send all of its slices.")
    imaged = found.window.cut(np.ones(cine.frames.shape[2:], np.float32), cine.spacing) > 0.5
    rim = cv2.dilate((~imaged).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    if (found.masks[0] > 0).any(axis=0)[rim].sum() * found.window.pixel_mm > 25:
        raise Ungradable("The heart is cut off by the edge of the picture. Send the uncropped stack.")
    if measured["lv_ef_percent"] < 1:
        raise Ungradable(
            "The heart is no smaller at end-systole. Check that _ed and _es are not swapped or the same."
        )


def _covers_ventricle(masks: Masks, pixel_mm: float, slice_mm: float, limits: Limits) -> bool:
    cavity = (masks == LV).sum(axis=(1, 2)) * pixel_mm**2
    held = np.flatnonzero((masks >= MYOCARDIUM).any(axis=(1, 2)))
    length, wide = len(held) * slice_mm, cavity > limits.apex * cavity.max()
    if np.ptp(held) >= len(held) or length < limits.length_mm:
        return False
    # Many a whole stack starts at the ventricle's full width. But then the ventricle narrows at its other
    # end, and even a dilated one is longer than it is wide.
    whole = not wide[held[[0, -1]]].all() and length >= 2 * np.sqrt(cavity.max() / np.pi)
    return bool(whole or not wide[[0, -1]].any())
