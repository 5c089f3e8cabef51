"""The radial basis network's hidden layer. Equations are those of doi:10.18280/ts.420321."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from cloud_trainer.heads.samples import Samples
from cloud_trainer.metrics import Array, Flags, Labels

MOST_NEURONS = 64

_CANDIDATES = 1000
_OVERLAP = 2.0
_LEAST_GAIN = 0.002
_LEAST_SENSITIVITY = 0.02


@dataclass(frozen=True)
class RadialBasis:
    centres: Array
    widths: Array

    GRAPH: ClassVar[str] = """
        second = Constant<value_ints = [1]>()
        last = Constant<value_ints = [2]>()
        rows = Unsqueeze(features, second)
        offsets = Sub(rows, centres)
        squares = Mul(offsets, offsets)
        distances = ReduceSum<keepdims = 0>(squares, last)
        variances = Mul(widths, widths)
        scaled = Div(distances, variances)
        exponents = Neg(scaled)
        hidden = Exp(exponents)
    """

    def activate(self, features: Array) -> Array:
        """Eq. 21."""
        hidden: Array = np.exp(-cdist(features, self.centres, "sqeuclidean") / self.widths**2)
        return hidden

    def __getitem__(self, neurons: Labels | list[int]) -> "RadialBasis":
        return RadialBasis(self.centres[neurons], self.widths[neurons])

    @classmethod
    def fit(cls, samples: Samples, rng: np.random.Generator) -> "RadialBasis":
        """Start from the class means, grow where the error is, then prune what the output barely feels."""
        start = cls.from_class_means(samples.features, samples.labels)
        targets = np.column_stack(
            [2.0 * samples.referable, np.eye(len(samples.classes.names))[samples.labels]]
        )
        return start.adapt(
            samples.features, targets, rng.permutation(len(targets)), samples.folds(5, rng) == 0
        )

    def adapt(self, features: Array, targets: Array, order: Labels, check: Flags) -> "RadialBasis":
        """Grow, with the first rows in `order` as candidates, then prune."""
        picks = order[:_CANDIDATES]
        candidates = RadialBasis(features[picks], np.full(len(picks), np.median(self.widths)))
        return self.grow(candidates, features, targets, check).prune(features, targets, keep=len(self.widths))

    @classmethod
    def from_class_means(cls, features: Array, labels: Labels) -> "RadialBasis":
        """Eq. 23–26: a neuron a class, wide enough to cover its class and to reach the nearest other."""
        groups = [features[labels == label] for label in np.unique(labels)]
        centres = np.array([group.mean(axis=0) for group in groups])
        # Eq. 24 takes the furthest member; a high quantile keeps one odd scan from setting the width.
        radii = [np.quantile(cdist(group, [c]), 0.9) for group, c in zip(groups, centres, strict=True)]
        nearest = np.sort(cdist(centres, centres), axis=1)[:, 1]
        return cls(centres, _OVERLAP * np.maximum(np.maximum(radii, nearest), 1e-6))

    def grow(self, candidates: "RadialBasis", features: Array, targets: Array, check: Flags) -> "RadialBasis":
        """Eq. 39–41, by orthogonal least squares: add the candidate that removes most error, again and again.

        The `check` rows take no part in choosing. They say how many of the neurons to keep.
        """
        pool = RadialBasis(
            np.vstack([self.centres, candidates.centres]), np.append(self.widths, candidates.widths)
        )
        hidden, error = (x - x[~check].mean(axis=0) for x in (pool.activate(features), targets))
        chosen: list[int] = []
        best, keep = np.inf, 0
        while len(chosen) < min(MOST_NEURONS, len(pool.widths)):
            fitting = hidden[~check]
            energy = (fitting**2).sum(axis=0) + 1e-3
            gain = ((error[~check].T @ fitting) ** 2).sum(axis=0) / energy
            gain[chosen] = -1
            new = len(chosen) if len(chosen) < len(self.widths) else int(gain.argmax())
            chosen.append(new)
            direction = hidden[:, new].copy()
            for rest in (error, hidden):
                rest -= np.outer(direction, direction[~check] @ rest[~check] / energy[new])
            left = (error[check] ** 2).sum()
            if len(chosen) <= len(self.widths) or left < best * (1 - _LEAST_GAIN):
                best, keep = left, len(chosen)
        return pool[chosen[:keep]]

    def sensitivities(self, features: Array, weights: Array) -> Array:
        """Each neuron's term of Eq. 32, to first order: the output's mean squared change under unit noise."""
        slopes = (
            4 * cdist(features, self.centres, "sqeuclidean") * (self.activate(features) / self.widths**2) ** 2
        )
        terms: Array = slopes.mean(axis=0) * (weights**2).sum(axis=1)
        return terms

    def prune(self, features: Array, targets: Array, keep: int) -> "RadialBasis":
        """Eq. 42–43: drop each neuron after the first `keep` whose sensitivity is far below the median."""
        hidden = self.activate(features)
        weights = np.linalg.lstsq(hidden - hidden.mean(axis=0), targets - targets.mean(axis=0))[0]
        terms = self.sensitivities(features, weights)
        return self[
            np.flatnonzero((terms >= _LEAST_SENSITIVITY * np.median(terms)) | (np.arange(len(terms)) < keep))
        ]
