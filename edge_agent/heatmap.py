"""A picture of what drove a scan's score."""

import cv2
import numpy as np

from edge_agent.runtime.onnx import Floats
from edge_agent.scans.photo import Pixels

_GLOW = np.array([0, 255, 255])
# A cell must add this much to the log-odds to glow fully, so a healthy eye's faint evidence stays faint.
_FULL_GLOW = 0.5


def draw_heatmap(picture: Pixels, evidence: Floats) -> bytes:
    """A PNG of the picture, glowing cyan (no colour of the eye) where the evidence for referral lies."""
    excess = evidence - np.median(evidence)
    heat = cv2.resize(
        excess / max(excess.max(), _FULL_GLOW), picture.shape[1::-1], interpolation=cv2.INTER_CUBIC
    )
    share = 0.6 * np.clip(heat, 0, 1)[..., None] * picture.any(axis=2, keepdims=True)
    return to_png((picture * (1 - share) + _GLOW * share).astype(np.uint8))


def to_png(picture: Pixels) -> bytes:
    return cv2.imencode(".png", picture[..., ::-1])[1].tobytes()
