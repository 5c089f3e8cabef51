"""Finding the heart in a cine stack, and outlining it at end-diastole and end-systole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edge_agent.errors import Ungradable
from edge_agent.runtime.onnx import Floats
from edge_agent.scans.nifti import Cine
from edge_agent.tasks.cardiac_mri.window import LV, MYOCARDIUM, RV, Masks, View, Window, centred, tones

Segment = Callable[[Floats], Floats]
"""From one slice's channels to each class's probability at each pixel."""

NO_HEART = "No heart can be found in short-axis view. Send the short-axis cine stack, from base to apex."

_SEARCH_MM = 6.0
_GUESSES = 3
_TYPICAL_MM2 = 1000
_UNFILLED = 0.8


@dataclass(frozen=True)
class Outline:
    """Each array runs over end-diastole and end-systole, then over the slices, within the window."""

    window: Window
    phases: tuple[int, int]
    images: Floats
    chances: Floats
    """Of each class, on the last axis."""
    masks: Masks

    def on(self, cine: Cine) -> Masks:
        """The masks on the scan's own pixels."""
        matrix, size = self.window.matrix(cine.spacing), cine.frames.shape[:1:-1]
        return np.array([tidy(np.array([cv2.warpAffine(c, matrix, size) for c in p])) for p in self.chances])


def find_outline(cine: Cine, view: View, segment: Segment) -> Outline:
    def look(slices: Floats, window: Window, mirrored: bool = False) -> tuple[Floats, Floats]:
        channels = tones(slices, cine.spacing, window, view)
        images = np.array([[window.cut(c[n], cine.spacing) for c in channels] for n in range(len(slices))])
        chances = np.array([segment(centred(image)) for image in images])
        if mirrored:
            chances = (chances + np.array([segment(centred(i[:, ::-1]))[:, ::-1] for i in images])) / 2
        return images[:, 0], np.ascontiguousarray(chances.transpose(0, 2, 3, 1))

    count = cine.frames.shape[1]
    middle = cine.frames[0, [count // 3, count // 2, 2 * count // 3]]
    guesses = [(window, look(middle, window)[1], motion) for window, motion in _guesses(cine, view)]
    window, chances, _ = max(guesses, key=lambda guess: _likeness(guess[1], view) * guess[2])
    window = _aligned(window, tidy(chances))
    window = _aligned(window, tidy(look(cine.frames[0, ::2], window)[1]))

    phases = (0, 1)
    if len(cine.frames) > 2:
        inner = slice(count // 4, count - count // 4, max(count // 7, 1))
        blood = [look(frame[inner], window)[1][..., LV].sum() for frame in cine.frames]
        # A whole beat ends near where it began. One that stops short may never have reached end-systole.
        if abs(blood[0] - blood[-1]) > _UNFILLED * np.ptp(blood):
            raise Ungradable("The scan is incomplete: it covers only part of a heartbeat. Send every phase.")
        phases = (int(np.argmax(blood)), int(np.argmin(blood)))
    seen = [look(cine.frames[phase], window, mirrored=True) for phase in phases]
    images, chances = (np.array(part) for part in zip(*seen, strict=True))
    return Outline(window, phases, images, chances, np.array([tidy(phase) for phase in chances]))


def tidy(chances: Floats) -> Masks:
    """The likeliest classes, less any piece that is apart from its ventricle."""
    masks: Masks = chances.argmax(axis=-1).astype(np.uint8)
    for part in (masks >= MYOCARDIUM, masks == RV):
        pieces = np.array([_largest(layer) for layer in part])
        biggest = int(pieces.sum(axis=(1, 2)).argmax())
        for order in (range(biggest + 1, len(part)), range(biggest - 1, -1, -1)):
            last = pieces[biggest]
            for n in order:
                near = cv2.dilate(last.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
                pieces[n] &= (pieces[n] & near).any()
                last = pieces[n] if pieces[n].any() else last
        masks[part & ~pieces] = 0
    return masks


def _largest(part: Masks) -> Masks:
    _, labels = cv2.connectedComponents(part.astype(np.uint8))
    largest: Masks = part & (labels == np.bincount(labels.ravel(), part.ravel()).argmax())
    return largest


def _guesses(cine: Cine, view: View) -> Iterator[tuple[Window, float]]:
    """The middle of the picture, then the places that move most; and how much each moves."""
    height, width = np.multiply(cine.frames.shape[2:], cine.spacing) / _SEARCH_MM
    change = np.ptp(cine.frames[:: max(len(cine.frames) // 6, 1)], axis=0).mean(axis=0)
    coarse = cv2.resize(change, (round(width), round(height)), interpolation=cv2.INTER_AREA)
    coarse = cv2.GaussianBlur(coarse, (0, 0), 18 / _SEARCH_MM)
    for number in range(1 + _GUESSES):
        x, y = cv2.minMaxLoc(coarse)[3] if number else (int(width / 2), int(height / 2))
        yield (
            Window((x + 0.5) * _SEARCH_MM, (y + 0.5) * _SEARCH_MM, 0, view.size, view.pixel_mm),
            coarse[y, x],
        )
        if number:
            cv2.circle(coarse, (x, y), int(70 / _SEARCH_MM), (0,), -1)


def _likeness(chances: Floats, view: View) -> float:
    """High only where all three parts are seen with confidence, and muscle surrounds the cavity."""
    masks = tidy(chances)
    areas = [(chances[masks == part, part] ** 4).sum() * view.pixel_mm**2 for part in (RV, MYOCARDIUM, LV)]
    grown = np.array([cv2.dilate((mask == LV).astype(np.uint8), np.ones((3, 3), np.uint8)) for mask in masks])
    rim = masks[(grown > 0) & (masks != LV)]
    surrounded = (rim == MYOCARDIUM).sum() / max(len(rim), 1)
    return float(np.minimum(np.array(areas) / len(masks) / _TYPICAL_MM2, 1).prod() * surrounded**2)


def _aligned(window: Window, masks: Masks) -> Window:
    if not ((masks == RV).any() and (masks == LV).any()):
        raise Ungradable(NO_HEART)
    within = Window.around(masks, (1, 1), window.size, 1)
    x, y = window.matrix((1, 1)) @ [within.x, within.y, 1]
    return replace(window, x=x, y=y, angle=window.angle + within.angle)
