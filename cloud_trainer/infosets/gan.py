"""GAN-InfoNet. It is a classifier, and generates no images."""

from typing import Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags

from cloud_trainer.ebolm import minimize
from cloud_trainer.infosets.classifier import HanmanClassifier, Rule
from cloud_trainer.infosets.deep import GAMMA, Average, Kind, deep_features, embedded_membership, unstack
from cloud_trainer.infosets.divergence import published_gaps, support_vector
from cloud_trainer.infosets.estimator import ScoringClassifier, require_choice
from cloud_trainer.metrics import Array, Labels

_GAMMAS = (0.05, 1.0)


class GanInfoNet(ScoringClassifier):
    """Its generator, `fit`, finds each class's support vectors, and its adversary, `predict`, applies them.

    `X` is a stack, as `infosets.deep` describes. In a plain table, each value's sigmoid stands for both
    the image and its one map.

    The `published` rule is Eq. 23–27, with the image for f and Eq. 35 or 36 for μ. The `working` rule gives
    `deep_features`, with that `average`, to the working Hanman classifier. With a `gamma` of "learn",
    EB-OLM finds the one with the least training error, and leaves it in `gamma_`.
    """

    _CHECKS: ClassVar[dict[str, Any]] = {"dtype": [np.float64, np.float32], "allow_nd": True}

    def __init__(
        self,
        *,
        rule: Rule = "working",
        kind: Kind = "shared-gain",
        gamma: float | Literal["learn"] = GAMMA,
        average: Average = "maps",
        population: int = 5,
        iterations: int = 4,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.rule = rule
        self.kind = kind
        self.gamma = gamma
        self.average = average
        self.population = population
        self.iterations = iterations
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> "GanInfoNet":
        require_choice("rule", self.rule, get_args(Rule))
        given, labels, seed = self._start(X, y)
        self.layout_ = given.shape[1:]
        self.scaler_ = StandardScaler().fit(given) if given.ndim == 2 else None
        stack = self._stack(given)

        def error(gamma: Array) -> float:
            return float(np.mean(self._generate(stack, labels, gamma[0], seed).argmax(axis=1) != labels))

        if self.gamma == "learn":
            gamma = float(minimize(error, [_GAMMAS], self.population, self.iterations, seed, x0=[GAMMA]).x[0])
        else:
            gamma = self.gamma
        self._generate(stack, labels, gamma, seed)
        return self

    def _generate(self, stack: Array, labels: Labels, gamma: float, seed: int) -> Array:
        """Find the support vectors at this γ, and return the training rows' scores."""
        self.gamma_ = gamma
        if self.rule == "working":
            features = deep_features(stack, self.kind, gamma, self.average)
            self.classifier_ = HanmanClassifier(random_state=seed).fit(features, labels)
            return self.classifier_._scores(features)
        values, membership = self._fuzzy_set(stack)
        groups = [np.flatnonzero(labels == label) for label in range(len(self.classes_))]
        chosen = [rows[support_vector(values[rows], membership[rows])] for rows in groups]
        self.supports_, self.memberships_ = values[chosen], membership[chosen]
        return self._published_scores(values, membership)

    def _scores(self, features: Array) -> Array:
        stack = self._stack(features)
        if self.rule == "working":
            return self.classifier_._scores(deep_features(stack, self.kind, self.gamma_, self.average))
        return self._published_scores(*self._fuzzy_set(stack))

    def _published_scores(self, values: Array, membership: Array) -> Array:
        supports = zip(self.supports_, self.memberships_, strict=True)
        return -np.column_stack([published_gaps(f, own, values, membership) @ f for f, own in supports])

    def _fuzzy_set(self, stack: Array) -> tuple[Array, Array]:
        image, maps = unstack(stack)
        return image[:, 0], embedded_membership(maps, self.kind, self.gamma_).mean(axis=1)

    def _stack(self, given: Array) -> Array:
        if given.shape[1:] != self.layout_:
            raise ValueError(f"Each row of X must have the shape {self.layout_}, as it had in fit")
        if self.scaler_ is None:
            return given
        return np.stack([np.asarray(expit(self.scaler_.transform(given)))] * 2, axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.classifier_tags.poor_score = self.rule == "published"
        return tags
