"""A radial basis network's sensitivity (doi:10.18280/ts.420321, Eq. 27–32).

It is the mean squared change of the outputs when every input moves by a uniform amount within ±`reach`.
Pruning needs only each neuron's own share, `RadialBasis.sensitivities`.
"""

import numpy as np

from cloud_trainer.heads.rbf import RadialBasis
from cloud_trainer.metrics import Array


def sensitivity(basis: RadialBasis, weights: Array, features: Array, reach: float) -> float:
    """Eq. 30's integral, to first order in `reach`. It keeps what overlapping neurons add or cancel."""
    pulls = 2 * basis.activate(features) / basis.widths**2
    slopes = ((pulls * w) @ basis.centres - (pulls @ w)[:, None] * features for w in weights.T)
    return float(sum((slope**2).sum(axis=1).mean() for slope in slopes) * reach**2 / 3)


def published_sensitivity(basis: RadialBasis, weights: Array, features: Array, reach: float) -> float:
    """Eq. 32, from the inputs' moments. It takes the inputs, and the neurons too, to be independent."""
    variances = basis.widths**2 / 2  # Eq. 27 is for exp(−d / 2σ²), and Eq. 21 has no 2
    deviations, offsets = features - features.mean(axis=0), features.mean(axis=0) - basis.centres
    second, third, fourth = ((deviations**power).mean(axis=0) for power in (2, 3, 4))
    spread = (fourth - second**2 + 4 * second * offsets**2 + 4 * third * offsets).sum(axis=1)  # Eq. 28
    distance = (second + offsets**2).sum(axis=1)  # Eq. 29
    phi = (weights**2).sum(axis=1) * np.exp(spread / (2 * variances**2) - distance / variances)  # Eq. 27
    xi = phi / variances**2  # Eq. 31
    return float(reach**4 * features.shape[1] * xi.sum() / 45 + reach**2 * (xi * distance).sum() / 3)
