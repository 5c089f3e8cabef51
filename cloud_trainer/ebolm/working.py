"""The working rule: Eq. 21 with each outlook read as a move. It is close kin to adaptive DE."""

import numpy as np

from cloud_trainer.ebolm.outlooks import (
    Array,
    borrow_from_others,
    follow_the_best,
    own_history,
    reinforcement,
)

_LEADERS = 0.4  # the share of contenders that others follow
_ARCHIVE = 5  # abandoned efforts remembered, for each contender
_FEWEST = 4  # below this, differences between contenders are too few to search with


class WorkingRule:
    """Every iteration makes as many trials as there were first contenders. Contenders are kept best first."""

    def __init__(
        self, efforts: Array, outcome: Array, bounds: Array, iterations: int, rng: np.random.Generator
    ) -> None:
        self._low, self._high = bounds.T
        self._iterations, self._iteration, self._rng = iterations, 0, rng
        self._trials = np.arange(len(efforts))
        order = outcome.argsort(kind="stable")
        self._efforts, self._outcome = efforts[order], outcome[order]
        self._rank = self._first_rank = self._last_rank = np.linspace(0, 1, len(efforts))
        self._step, self._archive = np.zeros_like(efforts), efforts[:0]
        self._least_spread = np.maximum(1e-30 * (self._high - self._low), 1e-300)
        self._usual_stride = self._usual_share = 0.5

    def propose(self, edo: bool, ero: bool, eso: bool) -> Array:
        """The next trials. Once contenders have dropped out, their trials go to the rest, best first."""
        self._iteration += 1
        rng, efforts, rank, count = self._rng, self._efforts, self._rank, len(self._efforts)
        self._whose = whose = self._trials % count
        start = efforts[whose]
        centred = efforts - efforts.sum(axis=0) / count  # `std` takes twice as long on so few
        spread = np.maximum(np.sqrt((centred**2).sum(axis=0) / count), self._least_spread)
        r1, leader, one, other, surely = rng.random((5, len(whose)))
        # Cauchy's long tails now and then give a long stride, which leaves a local minimum.
        self._stride = stride = (self._usual_stride + 0.05 * rng.standard_cauchy(len(whose))).clip(0.05, 1)
        self._share = rng.normal(self._usual_share, 0.05, len(whose)).clip(0, 1)

        move = np.zeros_like(start)  # Eq. 21
        if edo:
            gain = reinforcement(self._first_rank, rank, self._iteration)
            self._step = own_history(self._step, spread, rank - self._last_rank, gain)
            move += 3 * r1[:, None] * self._step[whose]
        if ero:
            leader = (leader * max(_LEADERS * count, 2)).astype(np.intp)
            r2 = np.minimum(1.6 * stride, 1)
            move += r2[:, None] * follow_the_best(efforts[leader] - start, rank[whose], rank[leader])
        if eso:
            move += stride[:, None] * borrow_from_others(self._better_less_worse(one, other), spread)

        moving = rng.random(start.shape) < self._share[:, None]
        moving[self._trials, (surely * len(spread)).astype(np.intp)] = True
        trials = start + move * moving
        bounded = np.minimum(np.maximum(trials, self._low), self._high)
        return np.where(bounded == trials, trials, (start + bounded) / 2)

    def learn(self, trials: Array, outcome: Array) -> None:
        """A contender takes its best trial if that is no worse. Strides and shares drift to what worked."""
        better = outcome < self._outcome[self._whose]
        if better.any():
            stride = self._stride[better]
            # Lehmer's mean leans to the long strides, since short ones succeed more often and gain less.
            self._usual_stride += 0.03 * (stride @ stride / stride.sum() - self._usual_stride)
            self._usual_share += 0.1 * (self._share[better].sum() / len(stride) - self._usual_share)

        count = len(self._efforts)
        rounds = np.concatenate([outcome, np.full(-len(outcome) % count, np.inf)]).reshape(-1, count)
        best = rounds.argmin(axis=0) * count + self._trials[:count]
        (moved,) = (outcome[best] <= self._outcome).nonzero()
        left, reached = self._efforts[moved], trials[best[moved]]
        # Forgetting at random keeps a few old efforts, whose long differences put off a premature end.
        archive = np.concatenate([left, self._archive])
        self._archive = archive[self._rng.permutation(len(archive))[: _ARCHIVE * count]]
        self._step[moved], self._efforts[moved] = reached - left, reached
        self._outcome[moved] = outcome[best[moved]]
        self._rerank()

    def _better_less_worse(self, one: Array, other: Array) -> Array:
        """The difference between a contender and another, or an abandoned effort, which counts as worse."""
        pool = np.concatenate([self._efforts, self._archive])
        first = (one * len(self._efforts)).astype(np.intp)
        second = (first + 1 + (other * (len(pool) - 1)).astype(np.intp)) % len(pool)
        difference: Array = pool[np.minimum(first, second)] - pool[np.maximum(first, second)]
        return difference

    def _rerank(self) -> None:
        """The worst drop out, slowly at first, until a third are left at the end."""
        first = len(self._trials)
        count = max(
            round(first * (1 - 2 / 3 * (self._iteration / self._iterations) ** 2)), min(first, _FEWEST)
        )
        order = self._outcome.argsort(kind="stable")[:count]
        self._efforts, self._outcome, self._step = (
            self._efforts[order],
            self._outcome[order],
            self._step[order],
        )
        self._first_rank, self._last_rank = self._first_rank[order], self._rank[order]
        self._rank = np.arange(count) / (count - 1)
