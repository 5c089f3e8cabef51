"""What scikit-learn asks of every classifier that scores each class."""

from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cloud_trainer.metrics import Array, Labels


class ScoringClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    random_state: int | np.random.RandomState | None
    _CHECKS: ClassVar[dict[str, Any]] = {"dtype": np.float64}

    def decision_function(self, X: ArrayLike) -> Array:
        """A score for each class, the highest winning. Of two classes, the second's lead."""
        scores = self._checked_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        winners = self._checked_scores(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def _scores(self, features: Array) -> Array:
        raise NotImplementedError

    def _checked_scores(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self._scores(validate_data(self, X, reset=False, **self._CHECKS))

    def _start(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Labels, int]:
        """The checked features, each one's place in `classes_`, and a seed."""
        features, names = validate_data(self, X, y, **self._CHECKS)
        check_classification_targets(names)
        self.classes_, labels = np.unique(names, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y holds only one class; a classifier needs at least two")
        return features, labels, int(check_random_state(self.random_state).randint(2**31 - 1))


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
