"""Bringing measured values to the scale that heads expect."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from edge_agent.bundle.manifest import Section
from edge_agent.runtime.onnx import Floats

_FURTHEST = 5.0


class Scale(Section):
    centres: list[float] = Field(default=[0.0])
    spreads: list[PositiveFloat] = Field(default=[1.0])

    @classmethod
    def of(cls, values: NDArray[np.float64]) -> "Scale":
        """To each column's mean 0 and standard deviation 1, over the values that are known."""
        known = np.ma.masked_invalid(values)
        spreads = known.std(axis=0).filled(0).round(4)
        return cls(
            centres=known.mean(axis=0).filled(0).round(4).tolist(),
            spreads=np.where(spreads > 0, spreads, 1).tolist(),
        )

    def __call__(self, values: NDArray[np.float64]) -> Floats:
        """A missing value becomes the mean."""
        scaled = np.nan_to_num((values - self.centres) / self.spreads)
        return np.asarray(scaled.clip(-_FURTHEST, _FURTHEST), np.float32)
