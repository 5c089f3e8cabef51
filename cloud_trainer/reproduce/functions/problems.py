"""The paper's ten test functions. Each takes one point a row, and has a minimum of zero."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from cloud_trainer.ebolm.outlooks import Array

_SCHWEFEL_AT, _SCHWEFEL_DEPTH = 420.968746359982, 418.9828872724338
_PERM_BETA = 0.5


def _counting(dimensions: int) -> Array:
    return np.arange(1.0, dimensions + 1)


def powell(x: Array) -> Array:
    """It reads coordinates in fours, so it ignores the last two of fifty."""
    a, b, c, d = (x[:, first : x.shape[1] // 4 * 4 : 4] for first in range(4))
    return _total((a + 10 * b) ** 2 + 5 * (c - d) ** 2 + ((b - 2 * c) ** 2) ** 2 + 10 * ((a - d) ** 2) ** 2)


def rosenbrock(x: Array) -> Array:
    return _total(100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (x[:, :-1] - 1) ** 2)


def dixon_price(x: Array) -> Array:
    return (x[:, 0] - 1) ** 2 + _total(_counting(x.shape[1])[1:] * (2 * x[:, 1:] ** 2 - x[:, :-1]) ** 2)


def schwefel(x: Array) -> Array:
    """It wraps round at ±500: past that the formula has deeper minima, which a shift would expose."""
    x = x - 1000 * np.round(x / 1000)
    return _total(_SCHWEFEL_DEPTH - x * np.sin(np.sqrt(np.abs(x))))


def rastrigin(x: Array) -> Array:
    return _total(x**2 + 10 * (1 - np.cos(2 * np.pi * x)))


def griewank(x: Array) -> Array:
    value: Array = _total(x**2) / 4000 + (1 - np.cos(x / np.sqrt(_counting(x.shape[1]))).prod(axis=1))
    return value


def qing(x: Array) -> Array:
    return _total((x**2 - _counting(x.shape[1])) ** 2)


def alpine(x: Array) -> Array:
    return _total(np.abs(x * np.sin(x) + 0.1 * x))


def ackley(x: Array) -> Array:
    radius, ripple = np.sqrt(_total(x**2) / x.shape[1]), _total(np.cos(2 * np.pi * x)) / x.shape[1]
    value: Array = -20 * np.expm1(-0.2 * radius) + (np.e - np.exp(ripple))
    return value


def log_perm(x: Array) -> Array:
    """log₁₀(1 + Perm), since Perm = Σᵢ (Σⱼ (jⁱ + β)((xⱼ/j)ⁱ − 1))² reaches 10²⁰⁰ in fifty dimensions."""
    count = x.shape[1]
    weights, at_minimum = _perm_terms(count)
    gaps = _powers(x / count)
    gaps -= at_minimum
    sums = (gaps @ weights)[..., 0].T  # the i-th, over countⁱ
    with np.errstate(divide="ignore"):
        logs = 2 * (np.log(np.abs(sums)) + _counting(count) * np.log(count))
    value: Array = np.logaddexp.reduce(logs, axis=1, initial=0) / np.log(10)
    return value


@cache
def _perm_terms(count: int) -> tuple[Array, Array]:
    j = _counting(count)
    weights = 1 + _PERM_BETA * j ** -j[:, None]
    return weights[..., None], _powers(j[None] / count)


def _powers(x: Array) -> Array:
    """x, x², x³ and so on, as many as there are dimensions. Doubling is far faster than `**` or `cumprod`."""
    count, done = x.shape[1], 1
    powers = np.empty((count, *x.shape))
    powers[0] = x
    while done < count:
        more = min(done, count - done)
        np.multiply(powers[:more], powers[done - 1], out=powers[done : done + more])
        done += more
    return powers


def _total(terms: Array) -> Array:
    total: Array = terms.sum(axis=1)
    return total


@dataclass(frozen=True)
class Problem:
    formula: Callable[[Array], Array]
    bounds: Array
    minimum: Array
    offset: Array

    def __call__(self, points: Array) -> Array:
        return self.formula(points - self.offset)


# The formula, its usual box, and where coordinate i of its minimum lies. Perm's box is ± its dimensions.
FUNCTIONS: dict[
    str, tuple[Callable[[Array], Array], tuple[float, float] | None, Callable[[Array], Array]]
] = {
    "Powell": (powell, (-4, 5), np.zeros_like),
    "Rosenbrock": (rosenbrock, (-30, 30), np.ones_like),
    "Dixon-Price": (dixon_price, (-10, 10), lambda i: 2 ** (2 ** (1 - i) - 1)),
    "Schwefel 2.26": (schwefel, (-500, 500), lambda i: np.full_like(i, _SCHWEFEL_AT)),
    "Rastrigin": (rastrigin, (-5.12, 5.12), np.zeros_like),
    "Griewank": (griewank, (-600, 600), np.zeros_like),
    "Qing": (qing, (-500, 500), np.sqrt),
    "Alpine 1": (alpine, (-10, 10), np.zeros_like),
    "Ackley": (ackley, (-32, 32), np.zeros_like),
    "log Perm": (log_perm, None, np.copy),
}


def problem(name: str, dimensions: int, shift: int | None = None) -> Problem:
    """A function as published or, given a `shift`'s seed, with its minimum in the box's middle 80%."""
    formula, box, place = FUNCTIONS[name]
    low, high = box or (-dimensions, dimensions)
    minimum = published = place(_counting(dimensions))
    if shift is not None:
        rng = np.random.default_rng([shift, *name.encode()])
        minimum = low + (high - low) * rng.uniform(0.1, 0.9, dimensions)
    return Problem(formula, np.tile([float(low), high], (dimensions, 1)), minimum, minimum - published)
