"""The whole radial basis network of doi:10.18280/ts.420321, with its gradient update."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from cloud_trainer.heads.rbf import RadialBasis
from cloud_trainer.infosets.estimator import ScoringClassifier
from cloud_trainer.metrics import Array

_RIDGE = 1e-4


@dataclass(frozen=True)
class Network:
    basis: RadialBasis
    weights: Array
    bias: Array

    def outputs(self, features: Array) -> Array:
        """Eq. 22."""
        return self.basis.activate(features) @ self.weights + self.bias

    def error(self, features: Array, targets: Array) -> float:
        """Eq. 39, as a mean over the samples."""
        return float(((self.outputs(features) - targets) ** 2).sum() / (2 * len(features)))

    def gradient(self, features: Array, targets: Array) -> "Network":
        """The error's slope along every centre, width, weight and bias."""
        centres, widths, hidden = self.basis.centres, self.basis.widths, self.basis.activate(features)
        residuals = (hidden @ self.weights + self.bias - targets) / len(features)
        pulls = 2 * (residuals @ self.weights.T) * hidden / widths**2
        slopes = RadialBasis(
            pulls.T @ features - pulls.sum(axis=0)[:, None] * centres,
            (pulls * cdist(features, centres, "sqeuclidean")).sum(axis=0) / widths,
        )
        return Network(slopes, hidden.T @ residuals, residuals.sum(axis=0))

    def descend(self, features: Array, targets: Array, steps: int) -> "Network":
        """The gradient update. A step that would raise the error is refused, so it never rises (Eq. 37)."""
        network, error, rate = self, self.error(features, targets), 0.1
        for _ in range(steps):
            trial = network._moved(network.gradient(features, targets), rate)
            tried = trial.error(features, targets)
            if tried < error and (trial.basis.widths > 0).all():
                network, error, rate = trial, tried, 1.2 * rate
            else:
                rate /= 4
        return network

    def _moved(self, slope: "Network", rate: float) -> "Network":
        # Centres and widths move in units of their width, so that the features' unit does not matter.
        centres, widths, reach = self.basis.centres, self.basis.widths, rate * self.basis.widths**2
        basis = RadialBasis(
            centres - reach[:, None] * slope.basis.centres, widths - reach * slope.basis.widths
        )
        return Network(basis, self.weights - rate * slope.weights, self.bias - rate * slope.bias)


class RBFNN(ScoringClassifier):
    """Starts from the class means (Eq. 23–26), grows and prunes (Eq. 39–43), then takes `steps` of descent.

    Without `grow` it keeps one neuron a class. Distances are Euclidean, so give it features of like scale.
    Fitted: `network_`.
    """

    def __init__(
        self, *, grow: bool = True, steps: int = 50, random_state: int | np.random.RandomState | None = None
    ) -> None:
        self.grow = grow
        self.steps = steps
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> "RBFNN":
        """`groups` names each row's patient. A fifth of the patients say when to stop growing."""
        features, labels, seed = self._start(X, y)
        rng, targets = np.random.default_rng(seed), np.eye(len(self.classes_))[labels]
        names, patient = np.unique(np.arange(len(labels)) if groups is None else groups, return_inverse=True)
        if patient.shape != labels.shape or len(names) < 2:
            raise ValueError("groups must name each row's patient, and at least two patients")
        basis = RadialBasis.from_class_means(features, labels)
        if self.grow:
            check = rng.permutation(len(names))[patient] % 5 == 0
            basis = basis.adapt(features, targets, rng.permutation(len(labels)), check)
        fitted = Ridge(_RIDGE).fit(basis.activate(features), targets)
        self.network_ = Network(basis, fitted.coef_.T, fitted.intercept_).descend(
            features, targets, self.steps
        )
        return self

    def _scores(self, features: Array) -> Array:
        return self.network_.outputs(features)
