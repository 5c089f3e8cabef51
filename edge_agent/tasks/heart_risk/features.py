"""From a patient's values to the head's features, with each missing one estimated from the rest."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edge_agent.bundle.manifest import Section
from edge_agent.runtime.onnx import Floats
from edge_agent.tasks.heart_risk.values import COLUMNS
from edge_agent.tasks.scale import Scale

_FEATURES = [
    (name, code)
    for name, column in COLUMNS.items()
    for code in (list(column.codes) if len(column.codes) > 2 else [None])
]
"""A value, or whether a category has this code."""
_COUNT = len(_FEATURES)
_EACH = Field(min_length=_COUNT, max_length=_COUNT)
_RIDGE = 0.1  # a category's codes add up to 1, so the covariance has no inverse of its own


class Preparation(Section):
    scale: Scale = Scale()
    covariance: Annotated[list[Annotated[list[float], _EACH]], _EACH] = np.eye(_COUNT).tolist()
    """Of the scaled features, among the patients who trained the head."""

    @classmethod
    def of(cls, patients: Sequence[Mapping[str, float]]) -> "Preparation":
        values = np.array(list(map(_encode, patients)))
        scale = Scale.of(values)
        return cls(scale=scale, covariance=np.cov(scale(values).T).round(4).tolist())

    def features(self, known: Mapping[str, float]) -> Floats:
        """The mean would not do for a missing value: it draws a well patient's score over the threshold."""
        values, covariance = _encode(known), np.array(self.covariance)
        features, given = self.scale(values), ~np.isnan(values)
        ridged = covariance[given][:, given] + _RIDGE * np.eye(given.sum())
        features[~given] = covariance[~given][:, given] @ np.linalg.solve(ridged, features[given])
        return features


def _encode(values: Mapping[str, float]) -> NDArray[np.float64]:
    """NaN where a value is missing."""
    return np.array(
        [
            np.nan if name not in values else values[name] if code is None else values[name] == code
            for name, code in _FEATURES
        ]
    )
