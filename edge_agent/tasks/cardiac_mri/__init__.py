"""Cardiomyopathies and previous infarcts from a short-axis cine MRI."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import cv2
import numpy as np

from edge_agent.decision import CARDIAC_DIAGNOSES, Classes
from edge_agent.heatmap import to_png
from edge_agent.runtime import Model
from edge_agent.runtime.onnx import Floats
from edge_agent.scans.nifti import Cine
from edge_agent.scans.pixels import Pixels
from edge_agent.scans.series import read_cine
from edge_agent.tasks.cardiac_mri.gate import Limits, check_heart, check_stack
from edge_agent.tasks.cardiac_mri.measures import body_area, describe, measure
from edge_agent.tasks.cardiac_mri.outline import find_outline
from edge_agent.tasks.cardiac_mri.window import LV, MYOCARDIUM, RV, Preparation
from edge_agent.tasks.task import Reading

_TILE = 256
_ACROSS = 5


class CardiacMri:
    classes: ClassVar[Classes] = CARDIAC_DIAGNOSES

    def __init__(self, preparation: Mapping[str, Any], check: Mapping[str, Any]) -> None:
        self.preparation = Preparation.model_validate(preparation)
        self.limits = Limits.model_validate(check)

    def prepare(self, content: bytes) -> "Heart":
        cine = read_cine(content)
        check_stack(cine)
        return Heart(cine, self.preparation, self.limits)


@dataclass(frozen=True)
class Heart:
    cine: Cine
    preparation: Preparation
    limits: Limits

    @property
    def picture(self) -> Pixels:
        slices = self.cine.frames[0]
        height, width = np.multiply(slices.shape[1:], self.cine.spacing)
        size = (round(_TILE * width / max(height, width)), round(_TILE * height / max(height, width)))
        shown = np.interp(slices, np.percentile(slices, [0.5, 99.5]), [0, 1]).astype(np.float32)
        return _sheet([_tile(image, size) for image in shown])

    def read(self, model: Model) -> Reading:
        cine = self.cine
        found = find_outline(cine, self.preparation, model.feature_map)
        body = body_area(cine.height_cm, cine.weight_kg)
        measured = measure(found.masks, found.window.pixel_mm, cine.slice_mm, body)
        check_heart(cine, found, measured, self.limits)
        return Reading(self.preparation.scale(describe(measured)), measured)

    def explain(self, model: Model) -> bytes:
        """The contours on each slice: end-diastole above, end-systole below."""
        found, sheets = find_outline(self.cine, self.preparation, model.feature_map), []
        for phase, images, masks in zip(("ED", "ES"), found.images, found.masks, strict=True):
            tiles = [_tile(image, (_TILE, _TILE)) for image in images]
            for number, (tile, mask) in enumerate(zip(tiles, masks, strict=True), start=1):
                parts = {
                    (0, 190, 255): mask == RV,
                    (90, 255, 90): mask >= MYOCARDIUM,
                    (255, 80, 80): mask == LV,
                }
                for colour, part in parts.items():
                    enlarged = (cv2.resize(part.astype(np.float32), (_TILE, _TILE)) > 0.5).astype(np.uint8)
                    contours, _ = cv2.findContours(enlarged, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
                    cv2.drawContours(tile, contours, -1, colour, 1, cv2.LINE_AA)
                cv2.putText(tile, f"{phase} {number}", (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 0))
            sheets.append(_sheet(tiles))
        return to_png(np.vstack(sheets))


def _tile(image: Floats, size: tuple[int, int]) -> Pixels:
    return np.dstack([(255 * cv2.resize(image, size)).astype(np.uint8)] * 3)


def _sheet(tiles: list[Pixels]) -> Pixels:
    tiles = tiles + [np.zeros_like(tiles[0])] * (-len(tiles) % _ACROSS)
    return np.vstack([np.hstack(tiles[at : at + _ACROSS]) for at in range(0, len(tiles), _ACROSS)])
