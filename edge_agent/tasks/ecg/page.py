"""Finding a printout's grid, straightening it and lifting the ink off it."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edge_agent.bundle.manifest import Section
from edge_agent.errors import Ungradable
from edge_agent.scans.photo import Pixels, read_photo

Ink = NDArray[np.bool_]

PER_MM = 4
"""Pixels of the straightened grid. At 25 mm/s, each is 10 ms."""

_SEARCH_SIDE = 1000
_LEAST_PER_MM = 2.4
_CONTRAST_LIMIT = 2.0
_OTHER_LAYOUT = (
    "This is not a twelve-lead printout in the layout that the model knows: three rows of four leads and a "
    "rhythm strip, at 25 mm/s and 10 mm/mV. Send the whole page, flat, or have a person read it."
)


class Layout(Section):
    """Where one make of machine prints, in millimetres from the grid's top left corner."""

    width: float = Field(default=267.5, gt=250, le=500)
    height: float = Field(default=156.5, gt=50, le=500)
    baselines: tuple[float, float, float, float] = (22.7, 60.9, 99.2, 137.4)
    pulse: tuple[float, float] = (4.6, 6.8)
    """The two edges of each row's 1 mV calibration pulse."""
    start: float = Field(default=10.6, ge=0)
    """Of the ten seconds of trace."""
    dividers: tuple[float, float] = (17.3, 104.6)
    """The top and bottom of the lines between the columns of leads."""


@dataclass(frozen=True)
class Grid:
    """The page without its header and footer."""

    pixels: Pixels
    ink: Ink


def read_grid(content: bytes, layout: Layout) -> Grid:
    page, _ = read_photo(content, _SEARCH_SIDE)
    size = (round(layout.width * PER_MM), round(layout.height * PER_MM))
    upright = np.array([[0, 0], [size[0], 0], size, [0, size[1]]], np.float32)
    if (shrink := 2 * size[0] / max(page.shape)) < 1:
        page = np.asarray(cv2.resize(page, _scaled(page, shrink), interpolation=cv2.INTER_AREA), np.uint8)
    for corners in _frames(page, layout.width / layout.height):
        across = float(np.linalg.norm(corners[1] - corners[0]))
        source = cv2.GaussianBlur(page, (0, 0), 0.4 * across / size[0]) if across > 1.3 * size[0] else page
        warp = cv2.getPerspectiveTransform(corners, upright)
        pixels = np.asarray(
            cv2.warpPerspective(source, warp, size, borderMode=cv2.BORDER_REPLICATE), np.uint8
        )
        if _has_marks(ink := _separate(pixels), layout):
            if across < _LEAST_PER_MM * layout.width:
                raise Ungradable("The printout is too small to read. Scan it at 100 dpi or more.")
            return Grid(pixels, ink)
    raise Ungradable(_OTHER_LAYOUT)


def _scaled(page: Pixels, scale: float) -> tuple[int, int]:
    return max(round(page.shape[1] * scale), 1), max(round(page.shape[0] * scale), 1)


def _frames(page: Pixels, aspect: float) -> Iterator[NDArray[np.float32]]:
    """The corners of each ruled box of the grid's shape, clockwise, once for either way up."""
    size = _scaled(page, _SEARCH_SIDE / max(page.shape))
    green = cv2.resize(page[..., 1], size, interpolation=cv2.INTER_AREA)
    lines = cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, np.ones((9, 9), np.uint8))
    for contrast in (28, 16, 40, 9):  # from a crisp print to a faded one
        outlines, _ = cv2.findContours(
            (lines > contrast).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        large = [outline for outline in outlines if cv2.contourArea(outline) > 0.1 * green.size]
        for outline in sorted(large, key=cv2.contourArea, reverse=True)[:3]:
            corners = _corners(outline, green.shape)
            if corners is None:
                continue
            corners = (corners + 0.5) * page.shape[1] / size[0] - 0.5
            for turn in np.argsort(corners.sum(axis=1)):
                turned = np.roll(corners, -turn, axis=0).astype(np.float32)
                top, right, bottom, left = np.linalg.norm(turned - np.roll(turned, -1, axis=0), axis=1)
                if abs((top + bottom) / (left + right) / aspect - 1) < 0.08:
                    yield turned


def _corners(outline: cv2.typing.MatLike, shape: tuple[int, ...]) -> NDArray[np.float64] | None:
    """Where lines fitted to the four sides meet, so that text or a trace that touches a side is ignored."""
    box = cv2.boxPoints(cv2.minAreaRect(outline))
    drawn = cv2.drawContours(np.zeros(shape, np.uint8), [outline], 0, (1,))
    points = np.argwhere(drawn)[:, ::-1].astype(np.float32)
    sides = []
    for start, end in zip(box, np.roll(box, -1, axis=0), strict=True):
        length = np.linalg.norm(end - start)
        along = (end - start) / length
        progress, inward = ((points - start) @ np.array([along, [-along[1], along[0]]]).T).T
        near = points[(np.abs(inward) < 60) & (np.abs(progress / length - 0.5) < 0.4)]
        if len(near) < 20:
            return None
        dx, dy, x, y = cv2.fitLine(near, cv2.DIST_WELSCH, 1.5, 0.01, 0.001).ravel().astype(np.float64)
        x, y = x - 0.5 * along[1], y + 0.5 * along[0]  # from the line's outer edge to its middle
        sides.append(np.cross([x, y, 1], [x + dx, y + dy, 1]))
    meetings = np.cross(np.roll(sides, 1, axis=0), sides)
    return meetings[:, :2] / meetings[:, 2:] if np.abs(meetings[:, 2]).min() > 0.5 else None


def _separate(pixels: Pixels) -> Ink:
    """CHE, then Otsu's threshold. Without a limit on contrast, CHE would make half of the paper ink."""
    red = np.ascontiguousarray(pixels[..., 0])  # in which a red grid is as light as the paper
    paper = cv2.blur(cv2.dilate(red, np.ones((9, 9), np.uint8)), (15, 15))
    even = cv2.createCLAHE(_CONTRAST_LIMIT, (1, 1)).apply(cv2.divide(red, paper, scale=255))
    return np.asarray(cv2.threshold(even, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1], bool)


def _has_marks(ink: Ink, layout: Layout) -> bool:
    """The dividers and the calibration pulses are where this machine prints them, and end where they do."""

    def inked(x: float, top: float, bottom: float) -> float:
        left, right, upper, lower = (max(round(mm * PER_MM), 0) for mm in (x - 0.9, x + 0.9, top, bottom))
        return float(ink[upper:lower, left:right].any(axis=1).mean())

    dividers = [inked(layout.start + 62.5 * n, *layout.dividers) for n in (1, 2, 3)]
    pulses = [inked(x, y - 9.5, y - 0.5) for x in layout.pulse for y in layout.baselines]
    above = [inked(x, y - 16, y - 12) for x in layout.pulse for y in layout.baselines]
    return bool(ink.mean() < 0.15 and min(dividers + pulses) > 0.75 and max(above) < 0.7)
