"""Synthetic patients: lesions painted on scikit-image's CC0 fundus photo. They show no accuracy."""

import csv
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import skimage.data

from edge_agent.scans.photo import Pixels

_SIZE = 512
_BLOOD, _EXUDATE = (150, 40, 30), (235, 165, 80)
# For each grade: the colour, number and radius of each kind of spot. The starter's gate takes a photo
# with many more, or starker ones, for a drawing.
_SPOTS = [
    [],
    [(_BLOOD, 5, 2)],
    [(_BLOOD, 14, 4), (_EXUDATE, 12, 3)],
    [(_BLOOD, 26, 5), (_EXUDATE, 20, 4)],
    [(_BLOOD, 26, 5), (_EXUDATE, 20, 4), (_BLOOD, 3, 26)],
]


@cache
def _healthy() -> Pixels:
    photo = skimage.data.retina()  # type: ignore[no-untyped-call]
    return np.asarray(cv2.resize(photo, (_SIZE, _SIZE), interpolation=cv2.INTER_AREA), np.uint8)


def paint(grade: int, seed: int, spots: float = 1) -> bytes:
    """A JPEG, different for each seed. `spots` scales the lesions."""
    rng = np.random.default_rng([grade, seed])
    turn = cv2.getRotationMatrix2D((_SIZE / 2, _SIZE / 2), rng.uniform(-30, 30), 1)
    photo = cv2.warpAffine(_healthy()[:, :: rng.choice([-1, 1])], turn, (_SIZE, _SIZE))
    for colour, count, radius in _SPOTS[grade]:
        for _ in range(count):
            place = 0.4 * _SIZE * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random()) + _SIZE / 2 * (
                1 + 1j
            )
            axes = (spots * radius * rng.uniform(0.6, 1.4, 2)).round().astype(int).tolist()
            cv2.ellipse(
                photo, (int(place.real), int(place.imag)), axes, rng.uniform(0, 180), 0, 360, colour, -1
            )
    lit = (cv2.GaussianBlur(photo, (0, 0), 0.6) * rng.uniform(0.8, 1, 3)).astype(np.uint8)
    return cv2.imencode(".jpg", lit[..., ::-1])[1].tobytes()


def paint_clinic(folder: Path, patients: int, spots: float = 1) -> Path:
    """Two photos of each patient, a quarter of them for testing. Returns their labels table."""
    folder.mkdir(parents=True, exist_ok=True)
    table = folder / "labels.csv"
    with table.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["file", "grade", "patient", "split"])
        for number in range(2 * patients):
            patient = number // 2
            grade = patient % len(_SPOTS)
            (folder / f"{number}.jpg").write_bytes(paint(grade, number, spots))
            rows.writerow(
                [f"{number}.jpg", grade, f"synthetic-{patient}", "train" if patient % 4 else "test"]
            )
    return table
