import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds

from cloud_trainer.ebolm import minimize

SHIFT = np.random.default_rng(1).uniform(-3, 3, 10)
BOX = [(-5, 5)] * 10
RULES = ["working", "eq17", "eq18"]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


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


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    spans=st.lists(st.tuples(st.floats(-1e140, 1e140), st.floats(0, 1e140)), min_size=1, max_size=4),
    population=st.integers(3, 9),
    iterations=st.integers(0, 12),
    seed=st.integers(0, 99),
    rule=st.sampled_from(RULES),
    sequential=st.booleans(),
    outlooks=st.sets(st.sampled_from(["edo", "ero", "eso"]), min_size=1),
    broken=st.sampled_from([None, np.nan, np.inf]),
)
def test_stays_in_bounds_and_budget_and_returns_the_best_that_it_saw(spans, broken, **options):
    low, width = np.array(spans).T
    seen = {}

    def objective(x):
        assert (low <= x).all() and (x <= low + width).all()
        value = np.sin(x).sum() if broken is None or np.cos(x[0]) > 0 else broken
        seen[len(seen)] = (x.copy(), np.inf if np.isnan(value) else value)
        return value

    found = minimize(objective, np.column_stack([low, low + width]), x0=low, **options)
    x, fun = min(seen.values(), key=lambda each: each[1])
    assert (found.x.tolist(), found.fun) == (x.tolist(), fun)
    assert found.nfev == len(seen) == options["population"] * (options["iterations"] + 1)
    assert seen[0][0].tolist() == low.tolist()


@pytest.mark.parametrize("sequential", [False, True])
def test_the_working_rule_sees_only_the_order_of_outcomes(sequential):
    plain, warped = (
        minimize(f, BOX, 12, 30, 0, vectorized=True, sequential=sequential)
        for f in (rastrigin, lambda x: 1e9 * np.log(rastrigin(x)) - 5)
    )
    np.testing.assert_array_equal(plain.x, warped.x)


def test_the_working_rule_has_no_pull_toward_the_origin():
    here = minimize(rastrigin, BOX, 12, 30, 0)
    there = minimize(lambda x: rastrigin(x - 100), np.add(BOX, 100), 12, 30, 0)
    np.testing.assert_allclose(there.x - 100, here.x, atol=1e-6)


@pytest.mark.parametrize("rule", RULES)
def test_each_outlook_and_their_order_change_the_search(rule):
    def path(**options):
        points = []
        minimize(lambda x: points.append(x) or sphere(x) / 1e3, BOX, 8, 12, 0, rule=rule, **options)
        return np.array(points).tobytes()

    choices = (["edo", "ero", "eso"], ["ero", "eso"], ["edo", "eso"], ["edo", "ero"])
    assert len({path(sequential=True), *(path(outlooks=each) for each in choices)}) == 5


def test_a_sequential_search_keeps_to_one_outlook_for_as_long_as_it_finds_a_new_best():
    # EDO comes first, and has no step to carry on, so its trials are the contenders themselves.
    batches = []

    def objective(x):
        batches.append(set(map(tuple, x)))
        return np.full(len(x), -min(len(batches), 3))

    minimize(objective, BOX, 4, 4, 0, vectorized=True, sequential=True)
    assert [batch == batches[0] for batch in batches] == [True, True, True, True, False]


def test_a_sequential_search_converges_too():
    assert minimize(sphere, BOX, iterations=400, seed=0, vectorized=True, sequential=True).fun < 0.1


def test_a_search_that_has_converged_goes_on_without_overflow():
    assert minimize(lambda x: abs(x[:, 0]), [(-1, 1), (2, 2)], 6, 1500, 0, vectorized=True).fun < 1e-20


def test_takes_scipys_bounds_and_args():
    found = minimize(lambda x, aim: abs(x - aim).sum(), Bounds([0, 0], [1, 9]), 12, 80, 0, args=(4,))
    assert found.x == pytest.approx([1, 4], abs=1e-3)


def test_an_objective_or_a_callback_that_writes_into_its_argument_harms_nothing():
    def vandal(x):
        value = sphere(x)
        x[:] = np.nan
        return value

    found = minimize(vandal, BOX, 8, 10, 0, callback=lambda best: best.x.fill(np.nan))
    np.testing.assert_array_equal(found.x, minimize(sphere, BOX, 8, 10, 0).x)


def test_an_objective_that_never_gives_a_number_is_no_success():
    assert not minimize(lambda x: np.nan, BOX, 5, 5).success
    assert minimize(sphere, BOX, 5, 5).success


def test_nan_is_the_worst_value():
    found = minimize(lambda x: np.nan if x[0] < 1 else x[0], [(-5, 5)], iterations=100, seed=0)
    assert found.fun == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "callback", [lambda best: best.nit == 4, lambda best: best.nit == 4 and next(iter([]))]
)
def test_a_callback_can_stop_the_search(callback):
    found = minimize(sphere, BOX, population=10, callback=callback)
    assert (found.nit, found.nfev) == (4, 50)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("bounds", each) for each in ([], [(1, 0)], [(0, np.inf)], [(0, None)], [0, 1], [(-1e308, 1e308)])),
        *(("x0", each) for each in ([0], [9] * 10, [np.nan] * 10)),
        *(("outlooks", each) for each in ([], ["eno"], "edo")),
        *(("f", each) for each in (lambda x: None, lambda x: x, lambda x: 1j)),
        ("population", 2),
        ("iterations", -1),
        ("rule", "eq19"),
    ],
)
def test_a_bad_argument_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=rf"\b{name} "):
        minimize(**{"f": sphere, "bounds": BOX, name: value})
