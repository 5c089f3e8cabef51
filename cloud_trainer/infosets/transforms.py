"""Memberships, and the transforms that turn a value into information. Each acts element by element."""

import numpy as np
from scipy.special import expit

from cloud_trainer.metrics import Array

ALPHA = 1.6


def gaussian(values: Array, mean: Array, spread: Array) -> Array:
    """Eq. 20's membership."""
    membership: Array = np.exp(-0.5 * ((values - mean) / spread) ** 2)
    return membership


def hanman(values: Array, membership: Array) -> Array:
    """Eq. 22: a value times the exponential gain of its information value."""
    return values * np.exp(-values * membership)


def hanman_tsallis(chances: Array, alpha: float = ALPHA) -> Array:
    """Eq. 39: a probability, with its term of the Tsallis entropy (Eq. 41) as the gain."""
    if alpha <= 0 or alpha == 1:
        raise ValueError("alpha must be above 0, and not 1")
    transform: Array = chances * np.exp((chances - chances**alpha) / (alpha - 1))
    return transform


def hanman_renyi_tsallis(chances: Array, alpha: float = ALPHA) -> Array:
    """The terms of Eq. 38. What never occurs adds nothing."""
    tsallis = hanman_tsallis(chances, alpha)
    return tsallis + chances * np.where(chances > 0, chances, 1) ** (alpha / (1 - alpha))


def renyi_sigmoid(values: Array, membership: Array) -> Array:
    """Eq. 42, for values scaled to [0, 1]."""
    transform: Array = expit((1 - membership) * np.exp(1 - values))
    return transform
