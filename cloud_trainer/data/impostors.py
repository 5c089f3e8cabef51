"""Drawn pictures with a fundus photo's shape and colours, but no retina in them."""

from typing import cast

import cv2
import numpy as np
from numpy.random import Generator

from cloud_trainer.data.cameras import reframe, rephotograph
from edge_agent.runtime.onnx import Floats
from edge_agent.scans.pixels import Pixels
from edge_agent.tasks.retina.field import Preparation, normalise

_SIDE = 448


def impostor(rng: Generator, preparation: Preparation) -> Floats:
    """The backbone's input for one."""
    draw = (_clouds, _objects, _outer_eye, _print)[rng.integers(4)]
    picture = np.full((_SIDE, _SIDE, 3), _warm(rng), np.uint8)
    draw(picture, rng)
    # Real scenes have texture, and a faint one would slip past the image measures.
    scene = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 3)) * (
        1 + rng.uniform(0, 0.08) * _fractal(rng)
    )
    scene += rng.uniform(0, 0.7) * (scene.mean(axis=(0, 1)) - scene)
    size = preparation.size
    pixels = cv2.resize(np.clip(scene, 0, 255).astype(np.uint8), (size, size), interpolation=cv2.INTER_AREA)
    aperture = cv2.circle(
        np.zeros((size, size), np.uint8), (size // 2, size // 2), int(0.48 * size), (1,), -1
    )
    framed, layers = reframe(cast(Pixels, pixels), np.dstack([aperture, aperture]), rng)
    return normalise(rephotograph(framed, rng), np.ascontiguousarray(layers[..., 0]), preparation)


def _warm(rng: Generator) -> list[float]:
    return [float(level) for level in rng.uniform(90, 240) * np.cumprod([1, *rng.uniform(0.4, 1, 2)])]


def _fractal(rng: Generator) -> Floats:
    slope, total = rng.uniform(0, 1), np.zeros((_SIDE, _SIDE), np.float32)
    for cells in (4, 8, 16, 32, 64, 128, 256):
        coarse = rng.standard_normal((cells, int(cells * rng.uniform(0.5, 1.5))), np.float32)
        total += cast(Floats, cv2.resize(coarse, total.shape, interpolation=cv2.INTER_CUBIC)) / cells**slope
    return cast(Floats, (total / total.std())[..., None])


def _clouds(picture: Pixels, rng: Generator) -> None:
    picture[:] = np.clip(picture * (1 + rng.uniform(0.02, 0.3) * _fractal(rng)), 0, 255)


def _objects(picture: Pixels, rng: Generator) -> None:
    for reach in np.sort(rng.uniform(15, 200, rng.integers(5, 60)))[::-1]:
        corners = (rng.uniform(0, _SIDE, 2) + rng.uniform(-reach, reach, (4, 2))).astype(np.int32)
        if rng.random() < 0.5:
            cv2.fillPoly(picture, [corners], _warm(rng))
        else:
            cv2.ellipse(picture, cv2.minAreaRect(corners), _warm(rng), -1)


def _outer_eye(picture: Pixels, rng: Generator) -> None:
    x, y = rng.integers(170, 280, 2).tolist()
    width = int(rng.integers(130, 330))
    height, iris = int(width * rng.uniform(0.35, 0.6)), int(width * rng.uniform(0.35, 0.5))
    eye = np.full_like(picture, rng.uniform(170, 240) * np.array([1, 0.9, 0.85]))
    cv2.circle(eye, (x, y), iris, rng.uniform(30, 140, 3).tolist(), -1)
    cv2.circle(eye, (x, y), int(iris * rng.uniform(0.3, 0.8)), (rng.uniform(0, 200), 25, 15), -1)
    cv2.circle(eye, (x + 12, y - 12), int(rng.integers(3, 12)), (255, 255, 255), -1)
    lids = cv2.ellipse(np.zeros((_SIDE, _SIDE), np.uint8), (x, y), (width, height), 0, 0, 360, (1,), -1)
    cv2.copyTo(eye, lids, picture)
    for angle in rng.uniform(0, 2 * np.pi, rng.integers(0, 80)):
        root = np.array([x + width * np.cos(angle), y + height * np.sin(angle)])
        tip = root + rng.uniform(10, 45) * np.array([np.cos(angle), np.sin(angle)])
        cv2.line(picture, root.astype(int).tolist(), tip.astype(int).tolist(), (40, 25, 20), 2)


def _print(picture: Pixels, rng: Generator) -> None:
    step, ink = int(rng.integers(14, 70)), _warm(rng)
    if rng.random() < 0.5:
        picture[::step] = picture[:, ::step] = ink
    for y in range(step, _SIDE, step):
        letters = rng.integers(32, 127, 70, np.uint8).tobytes().decode()
        cv2.putText(
            picture, letters, (0, y), cv2.FONT_HERSHEY_SIMPLEX, step / 40, (30, 20, 20), 1 + step // 30
        )
