"""Outlined MRI slices, as training shows them to the segmenter."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from edge_agent.errors import DiascreenError
from edge_agent.runtime.onnx import Floats
from edge_agent.scans import read_scan
from edge_agent.scans.nifti import Cine, read_nifti
from edge_agent.tasks.cardiac_mri.window import PARTS, Masks, Spacing, View, Window, centred, tones

_SEARCH_SHARE = 0.2  # shown at any angle and off centre, as a heart is before it has been found
_CROP = 0.75  # of the window's side, until the last tenth of training: nearly twice as fast


@dataclass(frozen=True)
class _Slice:
    channels: list[Floats]
    mask: Masks
    spacing: Spacing
    window: Window


class Slices:
    """From hearts at end-diastole and end-systole, each with its masks."""

    def __init__(self, hearts: Iterable[tuple[Cine, Masks]], view: View) -> None:
        self._slices: list[_Slice] = []
        for cine, masks in hearts:
            window = Window.around(masks[0], cine.spacing, view.size, view.pixel_mm)
            for slices, outlines in zip(cine.frames, masks, strict=True):
                channels = tones(slices, cine.spacing, window, view)
                self._slices += [
                    _Slice([channel[n] for channel in channels], mask, cine.spacing, window)
                    for n, mask in enumerate(outlines)
                ]
                # The slices at either end of the heart are the hard ones, and decide the volumes.
                ends = np.flatnonzero(outlines.any(axis=(1, 2)))[[0, -1]]
                self._slices += [self._slices[end - len(outlines)] for end in ends]

    def __len__(self) -> int:
        return len(self._slices)

    def lesson(self, index: int, rng: Generator, progress: float) -> tuple[Floats, Floats]:
        """The segmenter's input, and each class's share of each pixel."""
        one = self._slices[index]
        searching = rng.random() < _SEARCH_SHARE
        right, down = rng.normal(0, 25 if searching else 7, 2)
        window = replace(
            one.window,
            x=one.window.x + right,
            y=one.window.y + down,
            angle=one.window.angle + (rng.uniform(-math.pi, math.pi) if searching else rng.normal(0, 0.25)),
            pixel_mm=one.window.pixel_mm * math.exp(rng.normal(0, 0.1)),
            size=one.window.size if progress >= 0.9 else 16 * math.ceil(_CROP * one.window.size / 16),
        )
        spacing = (one.spacing[0] * math.exp(rng.normal(0, 0.06)), one.spacing[1])
        window = replace(window, y=window.y * spacing[0] / one.spacing[0])
        image = np.stack([window.cut(channel, spacing) for channel in one.channels])
        image[0] = _rescan(image[0], rng)
        parts = np.stack([window.cut((one.mask == n).astype(np.float32), spacing) for n in PARTS.values()])
        shares = np.concatenate([1 - parts.sum(axis=0, keepdims=True), parts])
        mirror = rng.choice([1, -1])
        return centred(image[:, ::mirror]), shares[:, ::mirror]


def read_masks(files: Sequence[Path], cine: Cine) -> Masks:
    masks = np.concatenate([read_nifti(read_scan(file)).frames for file in files])
    if masks.shape != cine.frames.shape or any(
        set(np.unique(phase)) != {0, *PARTS.values()} for phase in masks
    ):
        raise DiascreenError(
            "Each phase needs a mask of its own size that holds 1 for the right ventricle, 2 for the "
            "myocardium, 3 for the left ventricle and 0 elsewhere."
        )
    return masks.astype(np.uint8)


def _rescan(image: Floats, rng: Generator) -> Floats:
    """The slice as another scanner might give it: its contrast, coil shading, sharpness and noise."""
    shading = cv2.resize(
        rng.normal(rng.normal(0, 0.1), 0.1, (3, 3)), image.shape, interpolation=cv2.INTER_CUBIC
    )
    changed = image ** math.exp(rng.normal(0, 0.22)) * np.exp(shading)
    if rng.random() < 0.2:
        changed = cv2.GaussianBlur(changed, (0, 0), rng.uniform(0.4, 1.0))
    if rng.random() < 0.3:
        changed += rng.normal(0, rng.uniform(0, 0.04), image.shape)
    return np.asarray(np.clip(changed, 0, 1), np.float32)
