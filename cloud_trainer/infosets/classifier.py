"""The Hanman-transform classifier."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils import Tags

from cloud_trainer.ebolm import minimize
from cloud_trainer.infosets.divergence import published_gaps, support_vector, working_gaps
from cloud_trainer.infosets.estimator import ScoringClassifier, require_choice
from cloud_trainer.infosets.transforms import gaussian
from cloud_trainer.metrics import Array, Labels

Rule = Literal["working", "published"]

# At 0 a value's gain is 1 whatever its membership, so the working rule keeps values away from it.
_RANGE = {"working": (1, 2), "published": (0, 1)}
_BETA = {"working": (0.5, 1.5), "published": (0.1, 5)}
_LEAST_SPREAD = 0.02
_ROWS_A_SUPPORT = 4


class HanmanClassifier(ScoringClassifier):
    """Eq. 22–28: a sample takes the class of the support vector from which it diverges least.

    The `published` rule is as printed, and does no better than chance. The `working` rule keeps up to
    `supports` cluster means of each class. With `learn_beta`, EB-OLM learns each support's power in Eq. 28,
    with that `population` and that many `iterations`.

    Fitted: `supports_` (in the units of `scaler_`), their classes `owners_`, `spread_` and `beta_`.
    """

    def __init__(
        self,
        *,
        rule: Rule = "working",
        supports: int = 8,
        learn_beta: bool = False,
        population: int = 40,
        iterations: int = 100,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.rule = rule
        self.supports = supports
        self.learn_beta = learn_beta
        self.population = population
        self.iterations = iterations
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> "HanmanClassifier":
        require_choice("rule", self.rule, _RANGE)
        if self.supports < 1:
            raise ValueError("supports must be at least 1")
        features, labels, seed = self._start(X, y)
        self.scaler_ = MinMaxScaler(_RANGE[self.rule]).set_output(transform="default")
        values = self.scaler_.fit_transform(features)
        groups = [values[labels == label] for label in range(len(self.classes_))]
        variances = np.array([group.var(axis=0) for group in groups])
        if self.rule == "published":
            self.means_ = np.array([group.mean(axis=0) for group in groups])
            self.spread_ = np.sqrt(variances) + 1e-9
            chosen = [
                group[[support_vector(group, gaussian(group, mean, spread))]]
                for group, mean, spread in zip(groups, self.means_, self.spread_, strict=True)
            ]
        else:
            # With a spread of its own, the widest class would claim every sample.
            self.spread_ = np.sqrt(variances.mean(axis=0)) + _LEAST_SPREAD
            chosen = [self._cluster_means(group, seed) for group in groups]
        self.supports_ = np.vstack(chosen)
        self.owners_ = np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
        self.beta_ = self._learn(values, labels, seed) if self.learn_beta else np.ones(len(self.owners_))
        return self

    def divergences(self, X: ArrayLike) -> Array:
        """Eq. 26 and 28: each sample's divergence from each support vector."""
        terms = zip(self._gaps(self.scaler_.transform(X)), self.emphasis(self.beta_), strict=True)
        return np.column_stack([gaps @ emphasis for gaps, emphasis in terms])

    def emphasis(self, beta: Array) -> Array:
        """Eq. 28's f^β, for each support and feature. Left unscaled, it favours supports of small values."""
        total = self.supports_.sum(axis=1, keepdims=True) if self.rule == "working" else 1
        emphasis: Array = self.supports_ ** beta[..., None] / total
        return emphasis

    def _scores(self, features: Array) -> Array:
        return -self._least(self.divergences(features).T).T

    def _least(self, divergences: Array) -> Array:
        """Eq. 27, within each class. The first axis runs over the supports, and then over the classes."""
        return np.array([divergences[self.owners_ == n].min(axis=0) for n in range(len(self.classes_))])

    def _gaps(self, values: Array) -> Iterator[Array]:
        for number, support in enumerate(self.supports_):
            if self.rule == "working":
                yield working_gaps(support, self.spread_, values)
            else:
                own, theirs = (
                    gaussian(x, self.means_[number], self.spread_[number]) for x in (support, values)
                )
                yield published_gaps(support, own, values, theirs)

    def _cluster_means(self, group: Array, seed: int) -> Array:
        count = np.clip(len(np.unique(group, axis=0)) // _ROWS_A_SUPPORT, 1, self.supports)
        means: Array = KMeans(int(count), random_state=seed).fit(group).cluster_centers_
        return means

    def _learn(self, values: Array, labels: Labels, seed: int) -> Array:
        """The outcome is a smoothed training error. The divergence itself would only drive β to a bound."""
        gaps = np.array([each.T.astype(np.float32) for each in self._gaps(values)])
        rows, ones = np.arange(len(labels)), np.ones(len(gaps))

        def margins(betas: Array) -> Array:
            least = self._least(self.emphasis(betas).swapaxes(0, 1).astype(np.float32) @ gaps)
            own = least[labels, :, rows]
            least[labels, :, rows] = np.inf
            behind: Array = own.T - least.min(axis=0)
            return behind

        softness = 0.25 * np.abs(margins(ones[None])).mean() + 1e-12

        def error(betas: Array) -> Array:
            return np.asarray(expit(margins(betas) / softness).mean(axis=1))

        bounds = [_BETA[self.rule]] * len(ones)
        return minimize(error, bounds, self.population, self.iterations, seed, x0=ones, vectorized=True).x

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = self.rule == "published"
        return tags
