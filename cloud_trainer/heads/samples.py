"""Labelled features: all that fitting or tuning a head needs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cloud_trainer.metrics import Array, Flags, Labels
from edge_agent.decision import Classes


@dataclass(frozen=True)
class Samples:
    classes: Classes
    features: Array
    labels: Labels
    patients: NDArray[np.str_]
    weights: Array
    """How many scans each stands for."""

    @property
    def referable(self) -> Flags:
        return self.classes.referable[self.labels]

    def __getitem__(self, rows: Flags | Labels) -> "Samples":
        return Samples(
            self.classes, self.features[rows], self.labels[rows], self.patients[rows], self.weights[rows]
        )

    def folds(self, count: int, rng: np.random.Generator) -> Labels:
        """A fold for each sample: a patient stays in one, and referable patients are spread evenly."""
        _, patient = np.unique(self.patients, return_inverse=True)
        referable = np.bincount(patient, self.referable) > 0
        place = np.lexsort((rng.random(len(referable)), referable)).argsort()
        folds: Labels = place[patient] % count
        return folds
