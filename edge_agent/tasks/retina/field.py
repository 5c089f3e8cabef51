"""Finding a fundus photo's field of view, and taking the camera's colour and lighting out of it."""

from dataclasses import dataclass
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edge_agent.config import Settings
from edge_agent.errors import Ungradable
from edge_agent.runtime.onnx import Floats
from edge_agent.scans.photo import Pixels, read_photo

_SKETCH = 256
_CORNERS = [0, 0, -1, -1], [0, -1, 0, -1]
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
    source, (high, wide) = photo[rows[0], columns[0]], target.shape[:2]
    if width > size and source.shape[0] <= 2 * high and source.shape[1] <= 2 * wide:
        # The same averages as in one step, which is slow unless it enlarges or halves.
        target[:] = _halved(cv2.resize(source, (2 * wide, 2 * high), interpolation=cv2.INTER_AREA), 1)
    else:
        method = cv2.INTER_AREA if width > size else cv2.INTER_CUBIC
        target[:] = cv2.resize(source, (wide, high), interpolation=method)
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
    in_colour = np.count_nonzero(coloured) > 0.02 * coloured.size
    level = quantile(brightest[coloured], 0.5) if in_colour else quantile(brightest, 0.75)
    lit = brightest > max(0.12 * level, 6)
    # A white or grey frame, or a caption, is colourless and touches the edge; glare in the eye does not.
    if in_colour and (colourless := lit & ~coloured)[_CORNERS].any():
        _, regions = cv2.connectedComponents(colourless.astype(np.uint8))
        lit &= ~(colourless & np.isin(regions, regions[_CORNERS]))
    solid = cv2.morphologyEx(lit.astype(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    shapes, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(shapes, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < 400:
        raise Ungradable(_BRIGHT if brightest.mean() > 60 else _NO_FIELD)
    hull = (cv2.convexHull(largest)[:, 0] + 0.5) * (width, height) / shape
    return cast(Floats, hull.astype(np.float32))


def normalise(pixels: Pixels, mask: Pixels, preparation: Preparation) -> Floats:
    """The backbone's input, channel first: the departure from the local mean, over that mean and its spread.

    It is 0 outside the field. Each plane is worked on in place, so that it stays in the processor's cache.
    """
    side, area = len(mask), max(cv2.countNonZero(mask), 1)
    planes = np.empty((3, side, side), np.float32)

    def surround(plane: Floats) -> Floats:
        return cast(Floats, cv2.GaussianBlur(_halved(plane, 3), (0, 0), preparation.surround * (side // 8)))

    planes[0] = mask
    weight, local = surround(planes[0]) + 1e-4, np.empty_like(planes[0])
    for plane, channel in zip(planes, cv2.split(pixels), strict=True):
        np.multiply(channel, mask, out=plane)
        # The 10 keeps noise from being magnified where a channel is nearly black.
        cv2.resize(surround(plane) / weight + 10, (side, side), local)
        plane += 10
        plane /= local
        plane -= 1
        plane *= mask
        plane *= 1 / (2 * cv2.norm(plane, cv2.NORM_L1) / area + 0.01)
        plane.clip(-8, 8, out=plane)
    return planes


def quantile(values: NDArray[Any], share: float) -> float:
    """The nearest value. NumPy's own interpolates, which takes five times as long."""
    rank = round(share * (values.size - 1))
    return float(np.partition(values.astype(np.float32), rank, axis=None)[rank])


def _halved(image: NDArray[Any], times: int) -> NDArray[Any]:
    """OpenCV averages areas several times faster in halves than in one step."""
    for _ in range(times):
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return image
