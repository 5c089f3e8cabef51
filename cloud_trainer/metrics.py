"""The figures that a clinic judges a model by. Each takes a weight for every scan."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Flags = NDArray[np.bool_]
Labels = NDArray[np.intp]


def threshold_at(sensitivity: ArrayLike, score: Array, referable: Flags, weight: Array) -> Array:
    """The highest threshold at which the scans with `score >= threshold` reach each sensitivity."""
    order = np.argsort(-score[referable])
    caught = np.cumsum(weight[referable][order])
    enough = np.searchsorted(caught / caught[-1], np.asarray(sensitivity) - 1e-12)
    thresholds: Array = score[referable][order][enough]
    return thresholds


def specificity_at(sensitivity: ArrayLike, score: Array, referable: Flags, weight: Array) -> Array:
    cleared = score[~referable] < threshold_at(sensitivity, score, referable, weight)[..., None]
    specificity: Array = cleared @ weight[~referable] / weight[~referable].sum()
    return specificity


def rates(referred: Flags, referable: Flags, weight: Array) -> tuple[float, float]:
    """Sensitivity and specificity."""
    return (
        float(np.average(referred[referable], weights=weight[referable])),
        float(np.average(~referred[~referable], weights=weight[~referable])),
    )


def kappa(truth: Labels, decided: Labels, weight: Array, ordinal: bool) -> float:
    """Cohen's kappa, weighted quadratically for grades.

    A search calls this thousands of times, and scikit-learn's spends a hundred times longer on its checks.
    """
    n = max(truth.max(), decided.max()) + 1
    observed = np.bincount(truth * n + decided, weight, n * n).reshape(n, n)
    by_chance = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    gap = np.subtract.outer(np.arange(n), np.arange(n))
    cost = gap**2 if ordinal else gap != 0
    expected = (cost * by_chance).sum()
    return float(1 - (cost * observed).sum() / expected) if expected else 0.0


def calibration(score: Array, referable: Flags, weight: Array) -> tuple[Array, Array, Array]:
    """For each tenth of the score's range that holds scans: their mean score, referable share and weight."""
    tenth = np.minimum(score * 10, 9).astype(np.intp)
    total, scored, found = (np.bincount(tenth, weight * x).astype(np.float64) for x in (1, score, referable))
    filled = total > 0
    return scored[filled] / total[filled], found[filled] / total[filled], total[filled]


def calibration_error(score: Array, referable: Flags, weight: Array) -> float:
    """The expected calibration error."""
    promised, found, total = calibration(score, referable, weight)
    return float(np.average(np.abs(promised - found), weights=total))


def resampled(patients: NDArray[np.str_], referable: Flags, count: int, seed: int = 0) -> Iterator[Array]:
    """A bootstrap by patient: how often each scan's patient is drawn. Each draw holds both kinds of scan."""
    names, patient = np.unique(patients, return_inverse=True)
    rng = np.random.default_rng(seed)
    for _ in range(count):
        times = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))[patient]
        if times[referable].any() and times[~referable].any():
            yield times.astype(np.float64)


def dice(found: NDArray[np.uint8], truth: NDArray[np.uint8], parts: list[int]) -> list[float]:
    """The overlap of two masks, for each part."""
    return [
        float(2 * ((found == n) & (truth == n)).sum() / max((found == n).sum() + (truth == n).sum(), 1))
        for n in parts
    ]
