"""The heart predictor as published. `heads.predictor` is the form that runs on a device."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils import Tags

from cloud_trainer.ebolm import minimize
from cloud_trainer.infosets.estimator import ScoringClassifier
from cloud_trainer.infosets.transforms import gaussian, hanman_tsallis, renyi_sigmoid
from cloud_trainer.metrics import Array

_MOST_WEIGHT = 3.0


class HeartPredictor(ScoringClassifier):
    """Eq. 39–42: a weighted sum of information values, whose weights EB-OLM learns from a random start.

    `categories` lists the columns that hold codes. The paper's 14th input is the output of a first pass over
    the same patient. `weights_` ends with that input's weight, and a bias.
    """

    def __init__(
        self,
        *,
        categories: Sequence[int] = (),
        population: int = 30,
        iterations: int = 200,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.categories = categories
        self.population = population
        self.iterations = iterations
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> "HeartPredictor":
        features, labels, seed = self._start(X, y)
        if len(self.classes_) > 2:
            raise ValueError("Only binary classification is supported.")
        self.range_ = MinMaxScaler(clip=True).set_output(transform="default").fit(features)
        self.mean_, self.spread_ = features.mean(axis=0), features.std(axis=0) + 1e-9
        self.codes_ = {n: np.unique(features[:, n], return_counts=True) for n in self.categories}
        self.scaler_ = StandardScaler().set_output(transform="default")
        information = self.scaler_.fit_transform(self.information(features))

        def log_loss(weights: Array) -> Array:
            return np.asarray(-log_expit(_log_odds(weights, information) * (2 * labels - 1)).mean(axis=1))

        bounds = [(-_MOST_WEIGHT, _MOST_WEIGHT)] * (features.shape[1] + 2)
        self.weights_ = minimize(log_loss, bounds, self.population, self.iterations, seed, vectorized=True).x
        return self

    def information(self, features: Array) -> Array:
        """Eq. 39 of how common each code was in training, and Eq. 42 of each measured value."""
        membership = gaussian(features, self.mean_, self.spread_)
        information = renyi_sigmoid(self.range_.transform(features), membership)
        for column, (codes, counts) in self.codes_.items():
            information[:, column] = hanman_tsallis((features[:, [column]] == codes) @ counts / counts.sum())
        return information

    def _scores(self, features: Array) -> Array:
        log_odds = _log_odds(self.weights_[None], self.scaler_.transform(self.information(features)))[0]
        return np.column_stack([0 * log_odds, log_odds])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True  # Eq. 42 makes a value far below the mean like one far above
        return tags


def _log_odds(weights: Array, information: Array) -> Array:
    """For each row of weights, and each patient."""
    first = weights[:, :-2] @ information.T + weights[:, -1:]
    second: Array = first + weights[:, -2:-1] * expit(first)
    return second
