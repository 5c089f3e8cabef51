"""The information-set forecaster, with error feedback (Eq. 29–30)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import lfilter

from cloud_trainer.ebolm import minimize
from cloud_trainer.metrics import Array

_FEEDBACK = (-0.99, 0.99)  # beyond 1, an error would grow without end


def memberships(values: Array, knots: Array) -> Array:
    """A triangular set that peaks at each knot; the outer two stay at 1 beyond theirs. They add up to 1."""
    return np.column_stack([np.interp(values, knots, peak) for peak in np.eye(len(knots))])


def error_feedback(values: Array, weight: float) -> Array:
    """Eq. 30 alone, which is exponential smoothing. Element k is the forecast of value k + 1."""
    forecasts: Array = values[0] + lfilter([weight], [1, weight - 1], values - values[0])
    return forecasts


class Forecaster:
    """Eq. 29: the next value is a weighted sum of the last `lags` information values of every variable.

    A series has a row for each instant. Its first column is forecast, and any others are exogenous.
    Each variable is split among `sets` fuzzy sets; with one, every membership is 1 and this is a linear
    autoregression. With `feedback`, the last forecast's error is one more term (Eq. 30).

    Fitted: `knots_` for each variable, `weights_`, with the bias last, and `feedback_`.
    """

    def __init__(self, lags: int = 4, sets: int = 3, feedback: bool = True, seed: int | None = None) -> None:
        if lags < 1 or sets < 1:
            raise ValueError("lags and sets must be at least 1")
        self.lags, self.sets, self.feedback, self.seed = lags, sets, feedback, seed

    def fit(self, series: Sequence[ArrayLike]) -> "Forecaster":
        """One model for all the series. No lag or error carries from one into the next."""
        tables = [table for table in map(_checked, series) if len(table) > 1]
        if len({table.shape[1] for table in tables}) != 1:
            raise ValueError("Give a list of series with the same columns, at least one with two rows")
        levels = (np.arange(self.sets) + 0.5) / self.sets
        self.knots_ = [np.unique(np.quantile(column, levels)) for column in np.vstack(tables).T]
        terms = [self._terms(table) for table in tables]
        targets = np.concatenate([table[1:, 0] for table in tables])

        def solve(feedback: float) -> tuple[Array, float]:
            """At a given feedback the forecast is linear in the weights, so they have a closed form."""
            fed = np.vstack([_fed_back(each, feedback)[:-1] for each in terms])
            design, rest = fed[:, :-1], targets - fed[:, -1]
            weights = np.linalg.lstsq(design.T @ design, design.T @ rest, rcond=1e-12)[0].astype(np.float64)
            return weights, float(np.mean((design @ weights - rest) ** 2))

        self.feedback_ = 0.0
        if self.feedback:
            found = minimize(lambda x: solve(x[0])[1], [_FEEDBACK], 6, 8, self.seed, x0=[0.0])
            self.feedback_ = float(found.x[0])
        self.weights_ = solve(self.feedback_)[0]
        return self

    def predict(self, series: ArrayLike) -> Array:
        """Element k is the forecast of row k + 1, from the rows up to k; the last is of what comes next."""
        table = _checked(series)
        if table.shape[1] != len(self.knots_):
            raise ValueError(f"The series must have {len(self.knots_)} columns, as those in fit had")
        forecasts: Array = _fed_back(self._terms(table), self.feedback_) @ np.append(self.weights_, 1)
        return forecasts

    def _terms(self, table: Array) -> Array:
        """Each lag's information values, a 1, and the value itself. The first row stands for earlier ones."""
        information = np.hstack(
            [x[:, None] * memberships(x, knots) for x, knots in zip(table.T, self.knots_, strict=True)]
        )
        lagged = information[np.maximum(np.arange(len(table))[:, None] - np.arange(self.lags), 0)]
        return np.column_stack([lagged.reshape(len(table), -1), np.ones(len(table)), table[:, 0]])


def _fed_back(terms: Array, feedback: float) -> Array:
    """Each term's share of forecast(k + 1) = Eq. 29 + feedback · (value(k) − forecast(k))."""
    shares = terms.copy()
    shares[:, -1] *= feedback
    shares[0, -1] = 0  # the first value had no forecast, and so no error
    fed: Array = lfilter([1], [1, feedback], shares, axis=0)
    return fed


def _checked(series: ArrayLike) -> Array:
    table = np.asarray(series, np.float64)
    if table.ndim not in (1, 2) or not table.size or not np.isfinite(table).all():
        raise ValueError("A series must have a row of finite numbers for each instant")
    return table.reshape(len(table), -1)
