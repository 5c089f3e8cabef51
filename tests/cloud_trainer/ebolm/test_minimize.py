import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloud_trainer.ebolm import minimize, outlooks

SHIFT = np.random.default_rng(1).uniform(-3, 3, 10)
BOX = [(-5, 5)] * 10


def sphere(x):
    return ((x - SHIFT) ** 2).sum(axis=-1)


def rastrigin(x):
    return sphere(x) + 10 * (1 - np.cos(2 * np.pi * (x - SHIFT))).sum(axis=-1)


def test_finds_a_minimum_away_from_the_origin():
    np.testing.assert_allclose(minimize(sphere, BOX, iterations=300, seed=0).x, SHIFT, atol=1e-4)


def test_leaves_local_minima_far_better_than_random_search():
    found = minimize(rastrigin, BOX, seed=0, vectorized=True)
    assert found.fun < rastrigin(np.random.default_rng(0).uniform(-5, 5, (found.nfev, 10))).min() / 5


def test_a_seed_gives_one_answer_vectorised_or_not():
    one, other = (minimize(sphere, BOX, iterations=20, seed=3, vectorized=v) for v in (False, True))
    np.testing.assert_array_equal(one.x, other.x)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(0, 1e6)), min_size=1, max_size=4), st.integers(0, 99)
)
def test_stays_in_bounds_and_never_loses_to_its_start(spans, seed):
    low, width = np.array(spans).T

    def objective(x):
        assert (low <= x).all() and (x <= low + width).all()
        return np.sin(x).sum()

    found = minimize(objective, np.column_stack([low, low + width]), 5, 10, seed, x0=low)
    assert found.fun == objective(found.x) <= objective(low)


def test_nan_is_the_worst_value():
    found = minimize(lambda x: np.nan if x[0] < 1 else x[0], [(-5, 5)], iterations=100, seed=0)
    assert found.fun == pytest.approx(1, abs=1e-3)


def test_a_callback_can_stop_the_search():
    found = minimize(sphere, BOX, population=10, callback=lambda best: best.nit == 4)
    assert (found.nit, found.nfev) == (4, 50)


@pytest.mark.parametrize("bounds", [[], [(1, 0)], [(0, np.inf)], [0, 1]])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(ValueError, match="bounds"):
        minimize(sphere, bounds)


def test_outlooks_match_values_worked_by_hand():
    one = np.ones(1)
    assert outlooks.reinforcement(one, 0 * one, 3) == pytest.approx(0.62246, abs=1e-5)  # sigmoid(1/2)
    # No change of rank: membership 1, complement 0, so 0.5 · 2 · exp(−2/4).
    assert outlooks.own_history(2 * one[None], 4 * one, 0 * one, one / 2) == pytest.approx(0.60653, abs=1e-5)
    move = outlooks.follow_the_best(np.array([[1.0], [3.0]]), np.array([0.0, 1.0]), np.array([0, 0]))
    assert move[:, 0] == pytest.approx([0, -0.70536], abs=1e-4)  # −2 · exp(e^−½ − e^½)
    assert outlooks.borrow_from_others(one, one) == pytest.approx(0.79506, abs=1e-5)  # √(1 − 1/e)
