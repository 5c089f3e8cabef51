"""Simulated cameras: the same eye as another camera, on another day, might have shown it."""

from typing import cast

import cv2
import numpy as np
from numpy.random import Generator

from edge_agent.runtime.onnx import Floats
from edge_agent.scans.photo import Pixels


def reframe(pixels: Pixels, layers: Pixels, rng: Generator) -> tuple[Pixels, Pixels]:
    """Turn, mirror, zoom and crop a photo, with its `layers` (the field's mask, the lesions)."""
    size = len(pixels)
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn * rng.uniform(0.88, 1.15) * (rng.choice([-1, 1]), rng.uniform(0.95, 1.05))
    centre = np.full(2, (size - 1) / 2)
    matrix = np.column_stack([linear, centre - linear @ centre + rng.normal(0, 0.01 * size, 2)])
    # Spreading the retina past its rim keeps the black surround from bleeding in as a ring.
    pixels = cast(
        Pixels, cv2.warpAffine(_fill(pixels, layers[..., 0]), matrix, (size, size), flags=cv2.INTER_CUBIC)
    )
    layers = cast(Pixels, cv2.warpAffine(layers, matrix, (size, size), flags=cv2.INTER_NEAREST))
    if rng.random() < 0.3:  # many sensors cut off the top and bottom of the field
        cut = max(int(size * rng.uniform(0.03, 0.11)), 1)
        layers[:cut] = layers[-cut:] = 0
    return pixels, layers


def _fill(pixels: Pixels, mask: Pixels) -> Pixels:
    spread = cv2.dilate(pixels, np.ones((9, 9), np.uint8))
    return cast(Pixels, cv2.copyTo(pixels, mask, spread))


def rephotograph(pixels: Pixels, rng: Generator) -> Pixels:
    """Change colour, lighting, optics and sensor, in the order that light meets them."""
    size = len(pixels)
    light = cast(Floats, pixels.astype(np.float32) / 255)
    if rng.random() < 0.5:  # uneven flash and vignetting
        light *= np.exp(_smooth(rng.normal(0, 0.25, (4, 4)), size))[..., None]
    if rng.random() < 0.3:  # a cataract's veil, or glare
        veil = np.clip(_smooth(rng.normal(0.15, 0.15, (3, 3)), size), 0, 0.6)[..., None]
        light += veil * (rng.uniform(0.3, 0.8) * rng.uniform(0.7, 1, 3).astype(np.float32) - light)
    if rng.random() < 0.4:
        for _ in range(rng.integers(1, 6)):
            _add_dust(light, rng)
    if (optics := rng.random()) < 0.3:
        light = cast(Floats, cv2.GaussianBlur(light, (0, 0), rng.uniform(0.4, 1.3) * size / 448))
    elif optics < 0.6:
        light += rng.uniform(0.3, 1.5) * (light - cv2.GaussianBlur(light, (0, 0), rng.uniform(0.8, 2.5)))
    mixing = (np.eye(3) + rng.normal(0, 0.06, (3, 3))) * np.exp(
        rng.normal(0, 0.15, (3, 1)) + rng.normal(-0.1, 0.2)
    )
    light = cast(Floats, cv2.transform(light, mixing))
    if rng.random() < 0.4:
        grain = rng.standard_normal((size, size, rng.choice([1, 3])), np.float32)
        light += np.float32(rng.uniform(0.002, 0.015)) * grain
    gamma = np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.08, 3)).astype(np.float32)
    photo = (255 * np.clip(light, 0, 1) ** gamma + 0.5).astype(np.uint8)
    if rng.random() < 0.3:
        saved = cv2.imencode(".jpg", photo[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])[
            1
        ]
        return cast(Pixels, cv2.imdecode(saved, cv2.IMREAD_COLOR_RGB))
    return photo


def _smooth(coarse: np.ndarray, size: int) -> Floats:
    return cast(Floats, cv2.resize(coarse.astype(np.float32), (size, size), interpolation=cv2.INTER_CUBIC))


def _add_dust(light: Floats, rng: Generator) -> None:
    """A speck on the lens: out of focus, and grey where blood is red and an exudate yellow."""
    radius = max(int(len(light) * rng.uniform(0.008, 0.04)), 1)
    top, left = rng.integers(0, len(light) - 4 * radius, 2)
    offsets = np.linspace(-2, 2, 4 * radius)
    speck = np.exp(-((offsets[:, None] ** 2 + offsets**2) ** rng.uniform(1, 2)))[..., None]
    patch = light[top : top + 4 * radius, left : left + 4 * radius]
    if rng.random() < 0.5:
        patch *= 1 - rng.uniform(0.05, 0.3) * speck
    else:
        patch += rng.uniform(0.03, 0.2) * rng.uniform((0.6, 0.8, 0.9), 1) * speck
