"""Volumes, mass, ejection fractions and wall thickness, from the masks at end-diastole and end-systole."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_agent.errors import Ungradable
from edge_agent.tasks.cardiac_mri.outline import NO_HEART
from edge_agent.tasks.cardiac_mri.window import LV, MYOCARDIUM, RV, Masks

_GRAMS_PER_ML = 1.05
_TYPICAL_BODY_M2 = 1.9
_SECTORS = 12
_INDEXED = ("lv_edv_ml", "lv_esv_ml", "rv_edv_ml", "rv_esv_ml", "lv_mass_g")


def body_area(height_cm: float | None, weight_kg: float | None) -> float | None:
    """Mosteller's. Scanners often hold a zero, or a height in the wrong unit: that counts as unknown."""
    known = height_cm and weight_kg and 100 <= height_cm <= 230 and 25 <= weight_kg <= 300
    return float(np.sqrt(height_cm * weight_kg / 3600)) if known and height_cm and weight_kg else None


def measure(masks: Masks, pixel_mm: float, slice_mm: float, body_m2: float | None) -> dict[str, float]:
    """Simpson's method: each slice is a slab."""
    lv, rv, muscle = (
        (masks == part).sum(axis=(1, 2, 3)) * pixel_mm**2 * slice_mm / 1000 for part in (LV, RV, MYOCARDIUM)
    )
    walls = [_walls(phase) * pixel_mm for phase in masks]
    if min(map(len, walls)) < 2 or not rv.all():
        raise Ungradable(NO_HEART)
    found = {"lv_mass_g": _GRAMS_PER_ML * muscle[0]}
    for name, (full, empty) in (("lv", lv), ("rv", rv)):
        found |= {
            f"{name}_edv_ml": full,
            f"{name}_esv_ml": empty,
            f"{name}_ef_percent": 100 * (1 - empty / full),
        }
    for phase, wall in zip(("ed", "es"), walls, strict=True):
        found[f"wall_{phase}_mean_mm"] = wall.mean()
        found[f"wall_{phase}_max_mm"] = np.percentile(wall, 97)
        found[f"wall_{phase}_spread_mm"] = wall.std(axis=1).mean()
    if body_m2:
        found |= {f"{name}_per_m2": found[name] / body_m2 for name in _INDEXED} | {"body_area_m2": body_m2}
    return {name: round(float(value), 2) for name, value in found.items()}


def describe(measured: dict[str, float]) -> NDArray[np.float64]:
    """What the head sees. Sizes are per square metre of body, which is a typical one where it is unknown."""
    m = measured
    sizes = [m[name] / m.get("body_area_m2", _TYPICAL_BODY_M2) for name in _INDEXED]
    ratios = [
        m["rv_edv_ml"] / m["lv_edv_ml"],
        m["rv_esv_ml"] / m["lv_esv_ml"],
        m["lv_mass_g"] / m["lv_edv_ml"],
        m["lv_mass_g"] / m["lv_esv_ml"],
        m["wall_es_mean_mm"] / m["wall_ed_mean_mm"],
        *((m[f"wall_{p}_spread_mm"] + 0.1) / m[f"wall_{p}_mean_mm"] for p in ("ed", "es")),
    ]
    walls = [m[f"wall_{phase}_{what}_mm"] for phase in ("ed", "es") for what in ("mean", "max")]
    # Diagnoses are defined by thresholds, which a smooth head would otherwise have to find in few patients.
    steps = [
        (m["lv_ef_percent"] - 48) / 6,
        (sizes[0] - 115) / 20,
        (sizes[2] - 110) / 15,
        (m["rv_ef_percent"] - 42) / 8,
        (m["wall_ed_max_mm"] - 14) / 2,
    ]
    fractions = [m["lv_ef_percent"], m["rv_ef_percent"]]
    return np.concatenate([np.log([*sizes, *ratios, *walls]), fractions, np.tanh(steps)])


def _walls(masks: Masks) -> NDArray[np.float64]:
    """The thickness in pixels of each sector of each slice in which muscle surrounds the cavity."""
    walls, radius = [], masks.shape[-1] // 2
    widest = (masks == LV).sum(axis=(1, 2)).max()
    for mask in masks:
        if (mask == LV).sum() <= 0.2 * widest:  # near the apex a slice cuts the wall at a slant
            continue
        centre = np.argwhere(mask == LV).mean(axis=0)[::-1].tolist()
        flags = cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
        rays = cv2.warpPolar(
            (mask == MYOCARDIUM).astype(np.float32), (2 * radius, 6 * _SECTORS), centre, radius, flags
        )
        sectors = np.asarray(rays).sum(axis=1).reshape(_SECTORS, -1).mean(axis=1) / 2
        if (sectors > 0.3).sum() >= _SECTORS - 1:
            walls.append(sectors)
    return np.array(walls, np.float64)
