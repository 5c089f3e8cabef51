"""Support vectors, and how far a sample diverges from one (Eq. 23–28)."""

import numpy as np

from cloud_trainer.infosets.transforms import gaussian, hanman
from cloud_trainer.metrics import Array


def support_vector(values: Array, membership: Array) -> int:
    """Eq. 23–24: which of a class's rows has the least Hanman transform."""
    return int(hanman(values, membership).sum(axis=1).argmin())


def published_gaps(support: Array, support_membership: Array, values: Array, membership: Array) -> Array:
    """Eq. 25, and the braces of Eq. 26: the support's gain less each sample's, feature by feature.

    It is lowest where a sample's membership is 0, so Eq. 27 picks the class that fits the sample worst.
    """
    gain = np.exp(-support * support_membership)
    return gain - np.exp(-values * membership * gain)


def working_gaps(support: Array, spread: Array, values: Array) -> Array:
    """Those braces, made 0 at the support and never negative: the membership is centred on it."""
    gaps: Array = np.abs(np.exp(-support) - np.exp(-values * gaussian(values, support, spread)))
    return gaps
