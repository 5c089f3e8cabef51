"""Synthetic ECG printouts and cine MRI stacks. They show no accuracy."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_agent.scans.photo import Pixels

_R = (7, 11, 5, -9, 2, 8, 2, 5, 8, 14, 13, 10)
_S = (1, 1, 1, -1, 1, 1, 9, 13, 8, 4, 2, 1)
_T = (2, 3, 1, -2.5, 0.7, 2, 0.5, 4.5, 4.5, 4, 3, 2.5)


def printout(
    label: str = "normal",
    seed: int = 0,
    columns: int = 4,
    gain: float = 1.0,
    rate: float | None = None,
    flat: int | None = None,
) -> Pixels:
    """A page's RGB pixels, at 4 a millimetre."""
    rng = np.random.default_rng(seed)
    page = np.full((800, 1130, 3), 255, np.uint8)

    def draw(x: ArrayLike, y: ArrayLike, colour: Sequence[int] = (0, 0, 0), width: int = 1) -> None:
        points = 16 * (4 * np.column_stack(np.broadcast_arrays(x, y)) + [30, 140])
        cv2.polylines(page, [points.astype(np.int32)], False, colour, width, cv2.LINE_AA, shift=4)

    for mm in range(5, 267, 5):
        draw(mm, [0, 156.5], (255, 225, 225))
        draw([0, 267.5], min(mm, 155), (255, 225, 225))
    draw([0, 267.5, 267.5, 0, 0], [0, 0, 156.5, 156.5, 0], (240, 160, 160))
    cv2.putText(page, f"ECG REPORT {label} {seed}", (400, 60), cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 0, 0))

    beat = 60 / (rate or rng.normal(125 if label == "abnormal" else 72, 4))
    time = np.arange(0, 10, 0.002)
    since = (time + rng.uniform(0, 1)) % beat - 0.2

    def wave(at: float, width: float) -> NDArray[np.float64]:
        return np.exp(-(((since - at) / width) ** 2))

    for row, baseline in enumerate((22.7, 60.9, 99.2, 137.4)):
        lead = row + 3 * (time * 0.4).astype(int) if row < 3 else np.ones(len(time), int)
        r, s, t = (np.array(sizes)[lead] * rng.uniform(0.9, 1.1) for sizes in (_R, _S, _T))
        t_wave = wave(0.28 * beat**0.5, 0.05)
        height = wave(-0.14, 0.025) * np.sign(r) + r * wave(0, 0.014) - s * wave(0.03, 0.012) + t * t_wave
        front = np.isin(lead, (6, 7, 8, 9))
        if label == "mi":
            height += 5 * front * wave(0.15, 0.1)
        if label == "post_mi":
            height -= front * (r * wave(0, 0.014) + 2 * t * t_wave)
        draw(10.6 + 25 * time, baseline - gain * height * (lead != flat), width=2)
        draw([3.5, 4.6, 4.6, 6.8, 6.8, 8], baseline - gain * np.array([0, 0, 10, 10, 0, 0]), width=2)
    for column in range(1, columns):
        draw(10.6 + 250 * column / columns, [17.3, 104.6], width=2)
    return page


def encoded(pixels: Pixels, ending: str = ".png") -> bytes:
    return cv2.imencode(ending, pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


HEARTS = {  # the cavity's radius and the wall in mm, the radius at end-systole, the right ventricle's radius
    "NOR": (26, 9, 0.62, 30),
    "DCM": (37, 8, 0.92, 30),
    "HCM": (22, 17, 0.55, 30),
    "MINF": (30, 8, 0.82, 30),
    "RV": (25, 9, 0.65, 42),
}
PIXEL_MM, SLICE_MM = 2.5, 10.0


def phantom(
    label: str = "NOR", seed: int = 0, squeezes: Sequence[float] = (0, 1)
) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
    """Images and masks by phase, slice, row and column. A squeeze of 1 is end-systole."""
    rng = np.random.default_rng(seed)
    radius, wall, systole, right = np.array(HEARTS[label]) * rng.uniform(0.97, 1.03, 4)
    y, x = (np.mgrid[:80, :88] - np.array([40, 48])[:, None, None]) * PIXEL_MM
    masks = np.zeros((len(squeezes), 8, *x.shape), np.uint8)
    for phase, squeeze in zip(masks, squeezes, strict=True):
        shrink = 1 - squeeze * (1 - systole)
        for mask, taper in zip(phase, (1, 1, 1, 0.95, 0.9, 0.8, 0.65, 0.45), strict=True):
            mask[np.hypot(x + radius * taper, y) < right * taper * (1 - 0.15 * squeeze)] = 1
            mask[np.hypot(x, y) < radius * taper * shrink + wall * (2 - shrink)] = 2
            mask[np.hypot(x, y) < radius * taper * shrink] = 3
    return (np.array([60, 550, 280, 900])[masks] + rng.integers(0, 40, masks.shape)).astype(np.int16), masks
