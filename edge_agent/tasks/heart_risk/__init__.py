"""Coronary disease among people sent for angiography, from 13 clinical values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import cv2
import numpy as np

from edge_agent.decision import CORONARY_DISEASE, Classes
from edge_agent.errors import Rejected
from edge_agent.heatmap import to_png
from edge_agent.runtime import Model
from edge_agent.scans.pixels import Pixels
from edge_agent.tasks.heart_risk.features import Preparation
from edge_agent.tasks.heart_risk.rows import Patient, gather_rows
from edge_agent.tasks.heart_risk.values import COLUMNS, read_values
from edge_agent.tasks.task import Reading

_LINE = 28
_AXIS = 550
_PER_LOG_ODDS = 70
_INK = (30, 30, 30)
_TITLES = {
    "cp": "Chest pain",
    "trestbps": "Resting systolic pressure",
    "chol": "Cholesterol",
    "fbs": "High fasting glucose",
    "restecg": "Resting ECG",
    "thalach": "Peak heart rate",
    "exang": "Angina on exercise",
    "oldpeak": "ST depression",
    "slope": "ST slope",
    "ca": "Fluoroscopy",
    "thal": "Thallium scan",
}


class HeartRisk:
    classes: ClassVar[Classes] = CORONARY_DISEASE

    def __init__(self, preparation: Mapping[str, Any], check: Mapping[str, Any]) -> None:
        self._preparation = Preparation.model_validate(preparation)

    def prepare(self, content: bytes) -> "Values":
        patient, *others = gather_rows([content])
        if patient.fault or others or not isinstance(patient, Patient):
            raise Rejected(patient.fault or "The table holds several patients. Screen each of its rows.")
        return Values(read_values(patient.row.cells), self._preparation)


@dataclass(frozen=True)
class Values:
    known: dict[str, float]
    preparation: Preparation

    @property
    def picture(self) -> Pixels:
        picture = np.full(((len(COLUMNS) + 2) * _LINE, 740, 3), 255, np.uint8)
        for line, (name, column) in enumerate(COLUMNS.items(), start=2):
            if (value := self.known.get(name)) is None:
                shown = "missing"
            else:
                shown = column.codes[int(value)] if column.codes else f"{value:g} {column.units}"
            _write(picture, _TITLES.get(name, name.capitalize()), 10, line)
            _write(picture, shown.split("|")[0], 220, line)
        return picture

    def read(self, model: Model) -> Reading:
        missing = ", ".join(name for name in COLUMNS if name not in self.known)
        note = f"Missing, and estimated from the other values: {missing}." if missing else None
        return Reading(self.preparation.features(self.known), note=note)

    def explain(self, model: Model) -> bytes:
        """A bar for each value: how far it moves the log-odds, compared with not knowing it."""
        kept = [{n: v for n, v in self.known.items() if n != hidden} for hidden in (None, *COLUMNS)]
        chances = model.probabilities(np.array(list(map(self.preparation.features, kept)))).clip(1e-6)
        picture = self.picture
        whole, *without = np.log(chances[:, 1] / chances[:, 0])
        _write(picture, "less likely", _AXIS - 100, 1)
        _write(picture, "more likely", _AXIS + 15, 1)
        for line, push in enumerate(np.clip(whole - np.array(without), -2.5, 2.5), start=2):
            end = (_AXIS + round(push * _PER_LOG_ODDS), line * _LINE + 2)
            cv2.rectangle(
                picture, (_AXIS, line * _LINE - 14), end, (200, 70, 40) if push > 0 else (0, 110, 190), -1
            )
        return to_png(picture)


def _write(picture: Pixels, text: str, x: int, line: int) -> None:
    cv2.putText(picture, text, (x, line * _LINE), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _INK, 1, cv2.LINE_AA)
