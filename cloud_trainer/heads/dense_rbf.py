"""A radial basis layer for few examples: many wide neurons, held back by a ridge instead of by pruning."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from cloud_trainer.heads.rbf import RadialBasis
from cloud_trainer.heads.samples import Samples
from cloud_trainer.metrics import Array

_MOST_A_CLASS = 32
_SCANS_A_NEURON = 2
_WIDTH = 1.5  # times the typical distance between two scans


@dataclass(frozen=True)
class DenseRadialBasis:
    centres: Array
    widths: Array
    whitening: Array
    """Nyström's: with it, a ridge on the output weights is a penalty on the output's roughness."""

    GRAPH: ClassVar[str] = (
        RadialBasis.GRAPH.replace("hidden", "activations") + "hidden = MatMul(activations, whitening)"
    )

    def activate(self, features: Array) -> Array:
        return RadialBasis(self.centres, self.widths).activate(features) @ self.whitening

    @classmethod
    def fit(cls, samples: Samples, rng: np.random.Generator) -> "DenseRadialBasis":
        """Eq. 23, for several clusters a class."""
        groups = [np.unique(samples.features[samples.labels == n], axis=0) for n in np.unique(samples.labels)]
        counts = [int(np.clip(len(group) // _SCANS_A_NEURON, 1, _MOST_A_CLASS)) for group in groups]
        seed = int(rng.integers(2**31))
        centres = np.vstack(
            [
                KMeans(n, random_state=seed).fit(g).cluster_centers_
                for n, g in zip(counts, groups, strict=True)
            ]
        )
        width = _WIDTH * np.sqrt(2 * samples.features.var(axis=0).sum()) + 1e-6
        strengths, directions = np.linalg.eigh(np.exp(-cdist(centres, centres, "sqeuclidean") / width**2))
        kept = strengths > 1e-5 * strengths[-1]  # weaker ones would magnify float32's rounding
        return cls(centres, np.full(len(centres), width), directions[:, kept] / np.sqrt(strengths[kept]))
