"""The scans that are timed."""

from pathlib import Path

import cv2
import numpy as np

from cloud_trainer.demo.synthetic import paint

CAMERA = 4288, 2848


def camera_photos(data: Path | None) -> tuple[list[bytes], str]:
    """Ten, and a sentence that says what they are."""
    if files := sorted((data / "idrid" / "camera").glob("*.jpg")) if data else []:
        photos, kind = (
            [file.read_bytes() for file in files],
            "real photos from IDRiD, as the camera wrote them",
        )
    else:
        photos, kind = [fundus(*CAMERA, seed) for seed in range(10)], "**synthetic** photos"
    size = np.mean([len(photo) for photo in photos]) / 1000
    return photos, f"The scans are {len(photos)} {kind}: {CAMERA[0]}×{CAMERA[1]} JPEGs of {size:.0f} KB."


def fundus(width: int, height: int, seed: int) -> bytes:
    """A painted eye, enlarged, between black margins."""
    eye = cv2.imdecode(np.frombuffer(paint(seed % 5, seed), np.uint8), cv2.IMREAD_COLOR)
    eye, margin = cv2.resize(eye, (height, height), interpolation=cv2.INTER_CUBIC), (width - height) // 2
    return jpeg(cv2.copyMakeBorder(eye, 0, 0, margin, margin, cv2.BORDER_CONSTANT))


def jpeg(bgr: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
