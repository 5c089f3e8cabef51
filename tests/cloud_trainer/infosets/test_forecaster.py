import numpy as np
import pytest
from scipy.signal import lfilter

from cloud_trainer.infosets import Forecaster
from cloud_trainer.infosets.forecaster import error_feedback, memberships


def error(forecaster, series):
    return np.sqrt(np.mean((forecaster.predict(series)[:-1] - series.reshape(len(series), -1)[1:, 0]) ** 2))


def test_memberships_are_triangles_with_shoulders():
    got = memberships(np.array([-5, 2.5, 15, 99]), np.array([0, 10, 20]))
    assert got.tolist() == [[1, 0, 0], [0.75, 0.25, 0], [0, 0.5, 0.5], [0, 0, 1]]


def test_eq_30_alone_is_exponential_smoothing():
    assert error_feedback(np.array([100.0, 120, 90]), 0.25).tolist() == [100, 105, 101.25]


def test_a_forecast_matches_values_worked_by_hand():
    forecaster = Forecaster(lags=1, sets=2)
    forecaster.knots_, forecaster.weights_, forecaster.feedback_ = [np.array([0, 10])], [1, 0.5, 2], 0.5
    # 4 (0.6 + 0.2) + 2; then 10 · 0.5 + 2 + 0.5 (10 − 5.2); then 0 + 2 + 0.5 (0 − 9.4).
    assert forecaster.predict([4, 10, 0]) == pytest.approx([5.2, 9.4, -2.7])


def test_it_recovers_a_known_process_and_its_feedback():
    dose, noise = np.random.default_rng(0).normal(size=(2, 4000))
    series = np.column_stack([lfilter([1, 0.6], [1, -0.5], noise) + lfilter([0, -2], [1, 0], dose), dose])
    fed, unfed = (Forecaster(2, 1, feedback, seed=0).fit(np.split(series, 4)) for feedback in (True, False))
    assert fed.feedback_ == pytest.approx(0.6, abs=0.1) and unfed.feedback_ == 0
    assert fed.weights_[1] == pytest.approx(-2, abs=0.05)
    assert error(fed, series) == pytest.approx(1, abs=0.03) and error(fed, series) < error(unfed, series)


def test_fuzzy_sets_learn_what_a_line_cannot():
    series = [0.3]
    for _ in range(400):
        series.append(3.9 * series[-1] * (1 - series[-1]))
    past, future = np.split(np.array(series), [300])
    fuzzy, linear = (error(Forecaster(1, sets, feedback=False).fit([past]), future) for sets in (5, 1))
    assert fuzzy < linear / 4


def test_no_forecast_depends_on_what_comes_after_it():
    series = np.random.default_rng(0).normal(size=(200, 2))
    forecaster = Forecaster(seed=0).fit([series])
    assert forecaster.predict(series[:50]) == pytest.approx(forecaster.predict(series)[:50])


@pytest.mark.parametrize("series", [[], [[1]], [1, 2, 3], [[1, np.nan]], [[1, 2], [[1, 2], [3, 4]]]])
def test_what_is_not_a_list_of_like_series_is_refused(series):
    with pytest.raises(ValueError, match="series"):
        Forecaster().fit(series)
