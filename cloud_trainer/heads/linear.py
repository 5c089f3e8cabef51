"""The linear head: no hidden layer."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cloud_trainer.heads.samples import Samples
from cloud_trainer.metrics import Array


@dataclass(frozen=True)
class Linear:
    GRAPH: ClassVar[str] = "hidden = Identity(features)"

    @classmethod
    def fit(cls, samples: Samples, rng: np.random.Generator) -> "Linear":
        return cls()

    def activate(self, features: Array) -> Array:
        return features
