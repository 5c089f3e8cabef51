"""The three outlooks, each a proposed move for every contender. docs/methods.md gives the departures."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def yager_complement(membership: Array) -> Array:
    complement: Array = np.sqrt(1 - np.minimum(membership, 1) ** 2)
    return complement


def reinforcement(first_rank: Array, rank: Array, iteration: int) -> Array:
    """Eq. 15: a sigmoid of a contender's mean gain in rank so far."""
    gain: Array = 1 / (1 + np.exp((rank - first_rank) / max(iteration - 1, 1)))
    return gain


def own_history(step: Array, spread: Array, rank_change: Array, gain: Array) -> Array:
    """EDO, Eq. 16: carry on along the last step, damped by its pervasive membership."""
    membership = np.exp(-np.abs(rank_change))
    pervasive = membership + yager_complement(membership)
    return gain[:, None] * step * np.exp(-pervasive[:, None] * np.abs(step) / spread)


def follow_the_best(efforts: Array, rank: Array, leaders: NDArray[np.intp]) -> Array:
    """ERO, Eq. 17: move toward a leader, damped by the gap in their memberships."""
    membership = np.exp(0.5 - rank)
    move: Array = (efforts[leaders] - efforts) * np.exp(membership - membership[leaders])[:, None]
    return move


def borrow_from_others(difference: Array, spread: Array) -> Array:
    """ESO, Eq. 19–20: take what one contender has over another, weighed by its non-membership."""
    return difference * yager_complement(np.exp(-0.5 * (difference / spread) ** 2))
