"""The search loop."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cloud_trainer.ebolm.outlooks import (
    Array,
    borrow_from_others,
    follow_the_best,
    own_history,
    reinforcement,
)

_LEADERS = 6


@dataclass(frozen=True)
class Minimum:
    x: Array
    fun: float
    nit: int
    nfev: int


def minimize(
    f: Callable[[Array], ArrayLike],
    bounds: ArrayLike,
    population: int = 30,
    iterations: int = 1000,
    seed: int | None = None,
    *,
    x0: ArrayLike | None = None,
    vectorized: bool = False,
    callback: Callable[[Minimum], bool | None] | None = None,
) -> Minimum:
    """Minimise `f` within `bounds`, a (low, high) pair for each coordinate.

    `x0` joins the first population, so the result is never worse than it. A `vectorized` objective takes one
    contender a row and returns a value for each. NaN counts as the worst value. `callback` sees the best so
    far after each iteration, and stops the search by returning True.
    """
    low, high = _checked(bounds)
    if population < 3 or iterations < 0:
        raise ValueError("population must be at least 3, and iterations at least 0")

    def outcomes(contenders: Array) -> Array:
        contenders = contenders.copy()
        values = np.asarray(f(contenders) if vectorized else [f(row) for row in contenders], np.float64)
        return np.where(np.isnan(values), np.inf, values).reshape(population)

    rng = np.random.default_rng(seed)
    efforts = rng.uniform(low, high, (population, len(low)))
    if x0 is not None:
        start = np.asarray(x0, np.float64)
        if start.shape != low.shape or not np.all((low <= start) & (start <= high)):
            raise ValueError("x0 must have one value for each bound, and lie within them")
        efforts[0] = start
    outcome = outcomes(efforts)
    first_rank = last_rank = _ranks(outcome)
    step = np.zeros_like(efforts)
    usual_share = 0.5
    everyone = np.arange(population)

    def best(iteration: int) -> Minimum:
        k = outcome.argmin()
        return Minimum(efforts[k].copy(), float(outcome[k]), iteration, population * (iteration + 1))

    for iteration in range(1, iterations + 1):
        rank = _ranks(outcome)
        spread = np.maximum(efforts.std(axis=0), 1e-150)
        leaders = rank.argsort()[rng.integers(min(_LEADERS, population), size=population)]
        one = rng.integers(population, size=population)
        other = (one + rng.integers(1, population, size=population)) % population
        lead = (efforts[one] - efforts[other]) * np.sign(rank[other] - rank[one])[:, None]

        own = own_history(step, spread, rank - last_rank, reinforcement(first_rank, rank, iteration))
        r1, r2, r3 = rng.uniform((0, 0, 0.3), (1, 1.5, 1), (population, 3)).T[..., None]
        move = r1 * own + r2 * follow_the_best(efforts, rank, leaders) + r3 * borrow_from_others(lead, spread)

        # Only some coordinates move; their share drifts toward that of the steps that succeed.
        share = np.clip(rng.normal(usual_share, 0.1, population), 0, 1)
        moving = rng.random(efforts.shape) < share[:, None]
        moving[everyone, rng.integers(len(low), size=population)] = True
        trial = efforts + move * moving  # Eq. 21
        bounded = np.clip(trial, low, high)
        trial = np.where(bounded == trial, trial, (efforts + bounded) / 2)

        tried = outcomes(trial)
        kept = tried <= outcome
        if kept.any():
            usual_share += 0.1 * (share[kept].mean() - usual_share)
        step = np.where(kept[:, None], trial - efforts, own)
        efforts[kept], outcome[kept], last_rank = trial[kept], tried[kept], rank
        if callback and callback(best(iteration)):
            return best(iteration)
    return best(iterations)


def _checked(bounds: ArrayLike) -> tuple[Array, Array]:
    pairs = np.asarray(bounds, np.float64)
    if (
        pairs.shape[1:] != (2,)
        or not pairs.size
        or not np.isfinite(pairs).all()
        or (np.diff(pairs) < 0).any()
    ):
        raise ValueError("bounds must be a finite (low, high) pair for each coordinate, with low <= high")
    return pairs[:, 0], pairs[:, 1]


def _ranks(outcome: Array) -> Array:
    """0 for the best contender, 1 for the worst."""
    return outcome.argsort(kind="stable").argsort() / (len(outcome) - 1)
