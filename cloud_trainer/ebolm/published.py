"""Eq. 15–21 as printed, on which the paper's claims are judged. They do not optimise."""

from collections.abc import Callable

import numpy as np

from cloud_trainer.ebolm.outlooks import Array, yager_complement


def reinforcement(first_outcome: Array, last_outcome: Array, iteration: int) -> Array:
    """Eq. 15. The mean of the changes in outcome up to the last iteration is their total over t − 1."""
    gain: Array = 1 / (1 + np.exp(-(last_outcome - first_outcome) / max(iteration - 1, 1)))
    return gain


def edo(weights: Array, outcome_change: Array, gain: Array) -> Array:
    """Eq. 16."""
    membership = np.exp(-np.abs(outcome_change))
    pervasive = membership + yager_complement(membership)
    return gain[:, None] * weights * np.exp(-pervasive[:, None] * weights)


def ero_exponential(weights: Array, outcome: Array) -> Array:
    """Eq. 17."""
    information = _information(weights, outcome)
    scaled: Array = weights * np.exp(information - information[outcome.argmin()])
    return scaled


def ero_logarithmic(weights: Array, outcome: Array) -> Array:
    """Eq. 18."""
    information = _information(weights, outcome)
    scaled: Array = weights * np.log(information / information[outcome.argmin()])
    return scaled


def eso(weights: Array, efforts: Array, others_outcome: Array) -> Array:
    """Eq. 19–20."""
    membership = np.exp(-((weights - efforts.mean(axis=0)) ** 2) / (2 * efforts.var(axis=0)))
    return yager_complement(membership) * others_outcome[:, None]


def _information(weights: Array, outcome: Array) -> Array:
    """The divisor in the printed membership is illegible. Here it is the mean outcome's size."""
    mean = outcome.mean()
    information: Array = np.exp(-(outcome - mean) / abs(mean))[:, None] * weights
    return information


class PublishedRule:
    """Every contender takes every step, better or worse."""

    def __init__(
        self,
        efforts: Array,
        outcome: Array,
        bounds: Array,
        rng: np.random.Generator,
        ero: Callable[[Array, Array], Array],
    ) -> None:
        self._efforts, self._bounds, self._rng, self._ero = efforts, bounds, rng, ero
        self._outcome = self._first_outcome = self._last_outcome = outcome
        self._weights = rng.random((3, *efforts.shape))
        self._iteration = 0

    def propose(self, *outlooks: bool) -> Array:
        rng, outcome, count = self._rng, self._outcome, len(self._efforts)
        own, best, others = self._weights
        robbed = (np.arange(count) + rng.integers(1, count, count)) % count
        with np.errstate(all="ignore"):
            gain = reinforcement(self._first_outcome, self._last_outcome, self._iteration)
            updated = np.stack(
                [
                    edo(own, outcome - self._last_outcome, gain),
                    self._ero(best, outcome),
                    eso(others, self._efforts, outcome[robbed]),
                ]
            )
            # The paper does not say what follows an overflow, or the log of a negative weight.
            lost = ~np.isfinite(updated)
            updated[lost] = rng.random(lost.sum())
            used = np.flatnonzero(outlooks)
            self._weights[used] = updated[used]
            move = (rng.random((len(used), count, 1)) * updated[used]).sum(axis=0)
            trials: Array = np.clip(self._efforts + move, *self._bounds.T)  # Eq. 21
        return trials

    def learn(self, trials: Array, outcome: Array) -> None:
        self._efforts, self._outcome, self._last_outcome = trials, outcome, self._outcome
        self._iteration += 1
