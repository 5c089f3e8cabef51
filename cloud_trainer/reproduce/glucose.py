"""The information-set forecaster, on the next glucose reading of patients that it never saw."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.signal import lfilter
from sklearn.model_selection import KFold

from cloud_trainer.infosets.forecaster import Forecaster, error_feedback
from cloud_trainer.metrics import Array
from cloud_trainer.reproduce.dots import dot_plot
from cloud_trainer.reproduce.report import Claim, Report, Table, Trial, beats, spread
from cloud_trainer.reproduce.uci import glucose_logs
from edge_agent.errors import DiascreenError

_FOLDS, _LAGS = 5, 4
_RMSE, _MAE = "root mean square", "mean absolute"
_LAST, _LINEAR, _LINEAR_FED = "Last value", "Linear autoregression", "Linear autoregression, error feedback"
_SETS, _SETS_FED = "Information sets (Eq. 29)", "Information sets, error feedback (Eq. 29–30)"
_MODELS = {_LINEAR: (1, False), _LINEAR_FED: (1, True), _SETS: (3, False), _SETS_FED: (3, True)}

Forecast = Callable[[Array], Array]


def run(trial: Trial) -> Report:
    invented = trial.quick and not trial.data
    patients = _invented() if invented else glucose_logs(trial)
    if len(patients) < _FOLDS:
        raise DiascreenError(f"The logs must be of at least {_FOLDS} patients.")
    patients = [series[:40] for series in patients[:10]] if trial.quick else patients
    seeds = trial.seeded(5, 1)
    rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        misses = defaultdict(list)
        for fit, test in KFold(_FOLDS, shuffle=True, random_state=seed).split(range(len(patients))):
            for name, forecast in _fitted([patients[n] for n in fit], seed).items():
                misses[name].append(_misses(forecast, [patients[n] for n in test]))
        for name, parts in misses.items():
            rows[name][_RMSE].append(float(np.sqrt(np.mean(np.concatenate(parts) ** 2))))
            rows[name][_MAE].append(float(np.abs(np.concatenate(parts)).mean()))

    def claim(text: str, model: str, control: str) -> Claim:
        ours, theirs = rows[model][_RMSE], rows[control][_RMSE]
        return Claim(text, spread(ours, ".1f"), f"{control}: {spread(theirs, '.1f')}", beats(theirs, ours))

    table = Table("Error of the next reading, in mg/dL", rows, ".1f")
    return Report(
        f"{sum(len(series) - 1 for series in patients):,} forecasts for {len(patients)} "
        f"{'invented ' if invented else ''}patients, in {_FOLDS} folds by patient, "
        f"drawn with {len(seeds)} seeds. "
        f"Each regression sees the last {_LAGS} readings and the insulin taken since each.",
        [table],
        [
            claim("The forecaster beats the last value", _SETS_FED, _LAST),
            claim("It beats linear autoregression", _SETS_FED, _LINEAR),
            claim("Error feedback helps", _SETS_FED, _SETS),
            claim("Information values help", _SETS_FED, _LINEAR_FED),
        ],
        {"errors": dot_plot(table)},
    )


def _fitted(patients: list[Array], seed: int) -> dict[str, Forecast]:
    def smoothed(weight: float, series: Array) -> Array:
        return error_feedback(series[:, 0], weight)

    best = minimize_scalar(lambda w: np.mean(_misses(partial(smoothed, w), patients) ** 2), bounds=(0, 1)).x
    return {
        _LAST: lambda series: series[:, 0],
        "Eq. 30 alone, as printed": partial(smoothed, best),
        **{name: Forecaster(_LAGS, *form, seed).fit(patients).predict for name, form in _MODELS.items()},
    }


def _misses(forecast: Forecast, patients: list[Array]) -> Array:
    return np.concatenate([forecast(series)[:-1] - series[1:, 0] for series in patients])


def _invented() -> list[Array]:
    rng = np.random.default_rng(0)
    glucose = 150 + lfilter([1], [1, -0.5], rng.normal(0, 30, (_FOLDS, 40)))
    return [np.column_stack([readings, rng.integers(12, size=(40, 2))]) for readings in glucose]
