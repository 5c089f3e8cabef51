"""Finding a fundus photo's field of view, and taking the camera's colour and lighting out of it."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from pydantic import Field

from edge_agent.config import Settings
from edge_agent.errors import Ungradable
from edge_agent.runtime.onnx import Floats
from edge_agent.scans.photo import Pixels, read_photo

_SKETCH = 256
_NO_FIELD = (
    "No retina can be seen: the photo is blank or too dark. Check the lens cap and flash, and retake it."
)
_BRIGHT = "This does not look like a retina. Check the file, or lower the flash and retake it."


class Preparation(Settings):
    size: int = Field(default=448, ge=64, le=2048, multiple_of=32)
    """The side of the backbone's input, in pixels."""
    surround: float = Field(default=1 / 30, gt=0, le=1)
    """The scale at which lighting is evened out, as a share of the field's width."""


@dataclass(frozen=True)
class FieldOfView:
    pixels: Pixels
    """A square around the field, black outside it."""
    mask: Pixels
    """1 inside the field."""
    box: tuple[float, float, float, float]
    """That square's left, top, width and height, as shares of the photo's."""
    diameter: int
    """The field's width in the file's own pixels."""


def read_field(content: bytes, size: int) -> FieldOfView:
    photo, reduction = read_photo(content, size)
    outline = _outline(photo)
    diameter = np.ptp(outline, axis=0).max()
    if reduction > 1 and diameter < size:  # a wide border left too few pixels on the retina
        photo, reduction = read_photo(content, int(min(photo.shape[:2]) * size / diameter))
        outline = _outline(photo)

    low, high = outline.min(axis=0), outline.max(axis=0)
    side = (high - low).max()
    corner = (low + high - side) / 2
    height, width = photo.shape[:2]
    box = (corner[0] / width, corner[1] / height, side / width, side / height)
    # The rim is left out: its glare and its notch tell cameras apart, and nothing about the eye.
    rim = ((outline - corner) / side - 0.5) * 0.97 + 0.5
    mask = np.zeros((size, size), np.uint8)
    cv2.fillConvexPoly(mask, np.round(rim * size - 0.5).astype(np.int32), (1,))
    pixels = cut_out(photo, box, size)
    return FieldOfView(cast(Pixels, cv2.copyTo(pixels, mask)), mask, box, round(side * reduction))


def cut_out(photo: Pixels, box: tuple[float, float, float, float], size: int) -> Pixels:
    """The `box` of a photo, which may reach past its edges, at `size` by `size`."""
    left, top, width, height = np.array(box) * (photo.shape[1::-1] * 2)
    columns, rows = _overlap(left, width, photo.shape[1], size), _overlap(top, height, photo.shape[0], size)
    square = np.zeros((size, size, *photo.shape[2:]), np.uint8)
    target = square[rows[1], columns[1]]
    method = cv2.INTER_AREA if width > size else cv2.INTER_CUBIC
    target[:] = cv2.resize(photo[rows[0], columns[0]], target.shape[1::-1], interpolation=method)
    return square


def _overlap(start: float, length: float, limit: int, size: int) -> tuple[slice, slice]:
    """Along one axis, the part of the box that the photo covers: in the photo, and in the square."""
    first, last = max(round(start), 0), min(round(start + length), limit)
    begin, end = (min(max(round((edge - start) / length * size), 0), size) for edge in (first, last))
    return slice(first, last), slice(begin, end)


def _outline(photo: Pixels) -> Floats:
    """The corners of the field's convex hull, as (x, y) in the photo."""
    height, width = photo.shape[:2]
    shape = tuple(max(round(side * _SKETCH / max(height, width)), 1) for side in (width, height))
    sketch = cv2.blur(cv2.resize(photo, shape, interpolation=cv2.INTER_LINEAR), (3, 3))
    red, green, blue = cv2.split(sketch)
    brightest, darkest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    coloured = cv2.subtract(brightest, darkest) > 12
    level = np.median(brightest[coloured]) if coloured.mean() > 0.02 else np.percentile(brightest, 75)
    lit = brightest > max(0.12 * level, 6)
    if coloured.mean() > 0.02:
        # A white or grey frame, or a caption, is colourless and touches the edge; glare in the eye does not.
        _, regions = cv2.connectedComponents((lit & ~coloured).astype(np.uint8))
        corners = regions[[0, 0, -1, -1], [0, -1, 0, -1]]
        lit &= ~np.isin(regions, corners[corners > 0])
    solid = cv2.morphologyEx(lit.astype(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    shapes, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(shapes, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < 400:
        raise Ungradable(_BRIGHT if brightest.mean() > 60 else _NO_FIELD)
    hull = (cv2.convexHull(largest)[:, 0] + 0.5) * (width, height) / shape
    return cast(Floats, hull.astype(np.float32))


def contrast(pixels: Pixels, mask: Pixels, surround: float) -> Floats:
    """Each channel's departure from its local mean, over that mean; 0 outside the field."""
    inside = cast(Floats, cv2.copyTo(pixels, mask).astype(np.float32))
    coarse = (len(mask) // 8,) * 2
    total, weight = (
        cv2.GaussianBlur(cv2.resize(x, coarse, interpolation=cv2.INTER_AREA), (0, 0), surround * coarse[0])
        for x in (inside, mask.astype(np.float32))
    )
    local = cv2.resize(total / (weight[..., None] + 1e-4), mask.shape)
    # The 10 keeps noise from being magnified where a channel is nearly black.
    return cast(Floats, cv2.copyTo((inside - local) / (local + 10), mask))


def normalise(pixels: Pixels, mask: Pixels, preparation: Preparation) -> Floats:
    """The backbone's input: local contrast, channel first, each channel scaled by its spread."""
    planes = np.ascontiguousarray(contrast(pixels, mask, preparation.surround).transpose(2, 0, 1))
    spread = np.abs(planes).sum(axis=(1, 2), keepdims=True) / np.float32(max(cv2.countNonZero(mask), 1))
    planes /= 2 * spread + 0.01
    return np.clip(planes, -8, 8, out=planes)
