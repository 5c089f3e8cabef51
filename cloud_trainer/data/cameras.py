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
    linear = turn * rng.uniform(0.86, 1.2) * (rng.choice([-1, 1]), rng.uniform(0.95, 1.05))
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
    """Change lighting, optics and sensor, in the order that light meets them."""
    light = cast(Floats, pixels * np.float32(1 / 255))
    for stage in (_illuminate, _soil, _focus):
        light = stage(light, rng)
    return _record(light, rng)


def _illuminate(light: Floats, rng: Generator) -> Floats:
    size = len(light)
    if rng.random() < 0.5:  # uneven flash and vignetting
        light *= _smooth(np.exp(rng.normal(0, 0.3, (4, 4, 1))), size)
    if rng.random() < 0.3:  # a cataract's veil
        veil = _smooth(np.clip(rng.normal(0.18, 0.17, (3, 3, 1)), 0, 0.6), size)
        light += veil * (_smooth(rng.uniform(0.3, 0.8) * rng.uniform(0.7, 1, (1, 1, 3)), size) - light)
    if rng.random() < 0.2:  # a crescent of glare, from a camera off the pupil's centre
        down, across = np.mgrid[-1:1:48j, -1:1:48j] + rng.normal(0, 0.12, (2, 1, 1))
        rim = np.clip((np.hypot(down, across) - 0.9) / rng.uniform(0.1, 0.3), 0, 1)
        light += _smooth(rim[..., None] * rng.uniform(0.1, 0.5) * rng.uniform(0.5, 1, 3), size)
    return light


def _soil(light: Floats, rng: Generator) -> Floats:
    """Dirt on the lens is out of focus, and grey or brown where blood is red and an exudate yellow."""
    specks = rng.integers(1, 7) if rng.random() < 0.5 else 0
    smudges = rng.integers(10, 60) if rng.random() < 0.25 else 0
    for strength in [*rng.uniform(0.05, 0.4, specks), *rng.uniform(0.02, 0.1, smudges)]:
        radius = max(int(len(light) * 0.006 * 7 ** rng.random()), 1)
        top, left = rng.integers(0, len(light) - 4 * radius, 2)
        down, across = np.ogrid[-2 : 2 : 4j * radius, -2 : 2 : 4j * radius]
        distance = (down**2 + across**2) * rng.uniform(1, 1.5) + rng.uniform(-1, 1) * down * across
        spot = strength * np.exp(-(distance ** rng.uniform(1, 3)))[..., None]
        patch = light[top : top + 4 * radius, left : left + 4 * radius]
        if rng.random() < 0.7:
            patch *= 1 - spot * rng.uniform((0.75, 0.95, 0.9), (1, 1, 1.3))
        else:  # a reflection of the flash
            patch += spot * rng.uniform((0.2, 0.4, 0.45), 0.55)
    return light


def _focus(light: Floats, rng: Generator) -> Floats:
    if (optics := rng.random()) < 0.35:
        return cast(Floats, cv2.GaussianBlur(light, (0, 0), 0.4 * 4.5 ** rng.random() * len(light) / 448))
    if optics < 0.6:
        gain = rng.uniform(0.3, 1.5)
        soft = cv2.GaussianBlur(light, (0, 0), rng.uniform(0.8, 2.5))
        return cast(Floats, cv2.addWeighted(light, 1 + gain, soft, -gain, 0))
    return light


def _record(light: Floats, rng: Generator) -> Pixels:
    gains = np.exp(rng.normal(0, 0.15, 3) + rng.normal(-0.1, 0.2))
    if rng.random() < 0.12:  # a small pupil
        gains *= rng.uniform(0.3, 0.6)
    if rng.random() < 0.2:  # some cameras record almost no blue
        gains[2] *= rng.uniform(0.05, 0.5)
    light = cast(Floats, cv2.transform(light, (np.eye(3) + rng.normal(0, 0.06, (3, 3))) * gains[:, None]))
    if rng.random() < 0.4:
        grain = rng.random(light.shape, np.float32) - np.float32(0.5)
        light += np.float32(rng.uniform(0.005, 0.05)) * grain
    gamma = np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.08, 3))
    curves = (255 * np.linspace(0, 1, 256)[:, None, None] ** gamma + 0.5).astype(np.uint8)
    photo = cv2.LUT(cv2.convertScaleAbs(np.maximum(light, 0), alpha=255), curves)
    if rng.random() < 0.45:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))]
        saved = cv2.imencode(".jpg", cv2.cvtColor(photo, cv2.COLOR_RGB2BGR), quality)[1]
        return cast(Pixels, cv2.imdecode(saved, cv2.IMREAD_COLOR_RGB))
    return cast(Pixels, photo)


def _smooth(coarse: np.ndarray, size: int) -> Floats:
    """A few values, of one channel or three, spread over the photo."""
    colours = np.broadcast_to(coarse, (*coarse.shape[:2], 3)).astype(np.float32)
    return cast(Floats, cv2.resize(colours, (size, size), interpolation=cv2.INTER_CUBIC))
