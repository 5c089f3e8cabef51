"""The square around the heart that the segmenter sees. Training and screening share this."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edge_agent.config import Settings
from edge_agent.runtime.onnx import Floats
from edge_agent.tasks.scale import Scale

Masks = NDArray[np.uint8]
Spacing = tuple[float, float]
"""Millimetres between rows, and between columns."""

PARTS = {"rv": 1, "myocardium": 2, "lv": 3}
RV, MYOCARDIUM, LV = PARTS.values()

_TONE_RADIUS_MM = 70


class View(Settings):
    """How the segmenter sees a slice."""

    size: int = Field(default=128, ge=32, le=512, multiple_of=16)
    pixel_mm: float = Field(default=1.5, ge=0.5, le=8)
    equalise: bool = False
    """CHE (Eq. 4–5) in place of a linear stretch."""
    otsu: bool = False
    """Otsu's threshold (Eq. 10–14) as a second channel."""


class Preparation(View):
    scale: Scale = Scale()


@dataclass(frozen=True)
class Window:
    """Where a square lies on a slice, in millimetres from the first pixel."""

    x: float
    y: float
    angle: float
    """The direction of the square's rows, in radians."""
    size: int
    pixel_mm: float

    @classmethod
    def around(cls, masks: Masks, spacing: Spacing, size: int, pixel_mm: float) -> "Window":
        """Centred on the heart, with the right ventricle on the left."""
        heart, right, left = (
            np.argwhere(part)[:, -2:].mean(axis=0) * spacing
            for part in (masks > 0, masks == RV, masks >= MYOCARDIUM)
        )
        return cls(float(heart[1]), float(heart[0]), math.atan2(*(left - right)), size, pixel_mm)

    def matrix(self, spacing: Spacing) -> NDArray[np.float64]:
        """From the square's pixels to the slice's."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        turn = self.pixel_mm * np.array([[cos, -sin], [sin, cos]])
        corner = [self.x, self.y] - turn.sum(axis=1) * (self.size - 1) / 2
        return np.asarray(np.column_stack([turn, corner]) / np.array(spacing)[::-1, None])

    def cut(self, picture: Floats, spacing: Spacing) -> Floats:
        """The square from one slice, whose channels, if it has any, come last."""
        # Pixels much finer than the square's would alias.
        down, across = (0.4 * math.sqrt(max((self.pixel_mm / step) ** 2 - 1.5, 1e-4)) for step in spacing)
        if max(down, across) > 0.3:
            picture = np.asarray(cv2.GaussianBlur(picture, (0, 0), across, sigmaY=down))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(picture, self.matrix(spacing), (self.size, self.size), flags=flags))


def tones(slices: Floats, spacing: Spacing, window: Window, view: View) -> list[Floats]:
    """The segmenter's channels, from 0 to 1. Only the pixels near the heart set the scale."""
    rows, columns = np.ogrid[: slices.shape[1], : slices.shape[2]]
    near = slices[
        :, np.hypot(rows * spacing[0] - window.y, columns * spacing[1] - window.x) < _TONE_RADIUS_MM
    ]
    if not near.size:
        near = slices
    shares = np.linspace(0.005, 0.995, 64 if view.equalise else 2)
    levels = np.interp(slices, np.quantile(near, shares), shares).astype(np.float32)
    if not view.otsu:
        return [levels]
    toned = np.interp(near, np.quantile(near, shares), shares)
    threshold, _ = cv2.threshold((255 * toned).astype(np.uint8), 0, 255, cv2.THRESH_OTSU)
    return [levels, (255 * levels > threshold).astype(np.float32)]


def centred(channels: Floats) -> Floats:
    return 4 * channels - 2
