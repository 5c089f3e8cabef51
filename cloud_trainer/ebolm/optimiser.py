"""The search loop, which is the same for every rule."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from cloud_trainer.ebolm.outlooks import OUTLOOKS, Array
from cloud_trainer.ebolm.published import PublishedRule, ero_exponential, ero_logarithmic
from cloud_trainer.ebolm.working import WorkingRule

_PUBLISHED = {"eq17": ero_exponential, "eq18": ero_logarithmic}
_WIDEST = 1e150  # the spread is a sum of squares


@dataclass(frozen=True)
class Minimum:
    """The best point so far and its value, after `nit` iterations and `nfev` evaluations."""

    x: Array
    fun: float
    nit: int
    nfev: int

    @property
    def success(self) -> bool:
        """False if the objective gave nothing but NaN and infinity: `x` then means nothing."""
        return self.fun < math.inf


def minimize(
    f: Callable[..., ArrayLike],
    bounds: ArrayLike,
    population: int = 30,
    iterations: int = 1000,
    seed: int | np.random.Generator | None = None,
    *,
    x0: ArrayLike | None = None,
    args: tuple[Any, ...] = (),
    vectorized: bool = False,
    callback: Callable[[Minimum], bool | None] | None = None,
    rule: Literal["working", "eq17", "eq18"] = "working",
    sequential: bool = False,
    outlooks: Collection[str] = OUTLOOKS,
) -> Minimum:
    """Minimise `f(x, *args)` within `bounds`, a (low, high) pair for each coordinate, or SciPy's `Bounds`.

    It evaluates `population` points at the start and in each iteration. `x0` is among the first, so the
    result is never worse than it. A `vectorized` objective takes one point a row and returns a value for
    each. NaN counts as the worst value. `callback` sees the best so far after each iteration, and stops the
    search by returning True or raising StopIteration.

    The rest is for studying the method. `rule` "eq17" and "eq18" are the equations as published, which do not
    optimise. `outlooks` says which of "edo", "ero" and "eso" take part. A `sequential` search uses one in
    each iteration, and passes to the next when it finds no new best.
    """
    box = _checked(bounds)
    if population < 3 or iterations < 0:
        raise ValueError("population must be at least 3, and iterations at least 0")
    if rule not in ("working", *_PUBLISHED):
        raise ValueError("rule must be 'working', 'eq17' or 'eq18'")
    if not outlooks or not set(outlooks) <= set(OUTLOOKS):
        raise ValueError(f"outlooks must be a list of one or more of {', '.join(OUTLOOKS)}")

    def outcomes(points: Array) -> Array:
        points = points.copy()  # the objective may write into its argument
        values = np.asarray(f(points, *args) if vectorized else [f(point, *args) for point in points])
        if values.size != population or values.dtype.kind not in "biuf":
            raise ValueError("f must return one real number for each point; if vectorized, a point is a row")
        return np.where(np.isnan(values), np.inf, values).astype(np.float64).ravel()

    rng = np.random.default_rng(seed)
    points = rng.uniform(box[:, 0], box[:, 1], (population, len(box)))
    if x0 is not None:
        points[0] = _within(x0, box)
    outcome = outcomes(points)
    x, fun = points[outcome.argmin()], float(outcome.min())
    search = (
        WorkingRule(points, outcome, box, iterations, rng)
        if rule == "working"
        else PublishedRule(points, outcome, box, rng, _PUBLISHED[rule])
    )
    groups = [[name] for name in OUTLOOKS if name in outlooks] if sequential else [outlooks]
    turns = cycle([[name in group for name in OUTLOOKS] for group in groups])
    turn, iteration = next(turns), 0

    for iteration in range(1, iterations + 1):
        points = search.propose(*turn)
        outcome = outcomes(points)
        search.learn(points, outcome)
        if outcome[best := outcome.argmin()] < fun:
            x, fun = points[best], float(outcome[best])
        else:
            turn = next(turns)
        if callback and _stops(callback, Minimum(x.copy(), fun, iteration, population * (iteration + 1))):
            break
    return Minimum(x.copy(), fun, iteration, population * (iteration + 1))


def _checked(bounds: ArrayLike) -> Array:
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
        bounds = np.column_stack([bounds.lb, bounds.ub])
    box = np.asarray(bounds, np.float64)
    if box.shape[1:] != (2,) or not box.size or not (abs(box) <= _WIDEST).all() or (np.diff(box) < 0).any():
        raise ValueError(
            f"bounds must be a (low, high) pair for each coordinate, in order and within ±{_WIDEST}"
        )
    return box


def _within(x0: ArrayLike, box: Array) -> Array:
    start = np.asarray(x0, np.float64)
    if start.shape != (len(box),) or not np.all((box[:, 0] <= start) & (start <= box[:, 1])):
        raise ValueError("x0 must have one value for each bound, and lie within them")
    return start


def _stops(callback: Callable[[Minimum], bool | None], best: Minimum) -> bool:
    try:
        return bool(callback(best))
    except StopIteration:
        return True
