"""The working rule's outlooks, each a move for every contender. See docs/methods/eb-olm.md."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

OUTLOOKS = ("edo", "ero", "eso")
_DIVERGENCE = 0.25  # at 1, the worst contenders get a third of the way to a leader, and copy nothing from it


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


def follow_the_best(gap: Array, rank: Array, leader_rank: Array) -> Array:
    """ERO, Eq. 17: close the gap to a leader, damped by the difference in their memberships."""
    divergence = _DIVERGENCE * (np.exp(0.5 - leader_rank) - np.exp(0.5 - rank))
    move: Array = gap * np.exp(-divergence)[:, None]
    return move


def borrow_from_others(difference: Array, spread: Array) -> Array:
    """ESO, Eq. 19–20: take what one contender has over another, weighed by its non-membership."""
    return difference * yager_complement(np.exp(-0.5 * (difference / spread) ** 2))
