"""Each equation against a value worked by hand."""

import numpy as np
from pytest import approx

from cloud_trainer.ebolm import outlooks, published
from cloud_trainer.ebolm.working import WorkingRule

ONE = np.ones(1)
WEIGHTS, OUTCOMES = np.array([[1.0], [2.0]]), np.array([1.0, 3.0])  # memberships e^½ and e^−½


def test_reinforcement_rewards_a_gain_in_rank():
    assert outlooks.reinforcement(ONE, 0 * ONE, 3) == approx(0.62246, abs=1e-5)  # sigmoid(½)


def test_own_history_damps_the_last_step():
    # No change of rank: membership 1, complement 0, so ½ · 2 · exp(−2/4).
    assert outlooks.own_history(2 * ONE[None], 4 * ONE, 0 * ONE, ONE / 2) == approx(0.60653, abs=1e-5)
    # Membership 0.6, complement 0.8, so ½ · −2 · exp(−1.4 · 2/4).
    assert outlooks.own_history(-2 * ONE[None], 4 * ONE, np.log(0.6) * ONE, ONE / 2) == approx(
        -0.49659, abs=1e-5
    )


def test_the_worst_contender_follows_the_best_most_of_the_way():
    # −2 · exp(−(e^½ − e^−½) / 4)
    assert outlooks.follow_the_best(-2 * ONE[None], ONE, 0 * ONE) == approx(-1.54126, abs=1e-5)


def test_what_is_borrowed_is_weighed_by_its_non_membership():
    assert outlooks.borrow_from_others(ONE, ONE) == approx(0.79506, abs=1e-5)  # √(1 − 1/e)


def test_a_third_of_the_contenders_are_left_to_share_the_last_trials():
    efforts = np.arange(30.0)[:, None]
    rule = WorkingRule(efforts, efforts[:, 0], np.array([[0.0, 29]]), 100, np.random.default_rng(0))
    for _ in range(100):
        trials = rule.propose(edo=True, ero=False, eso=False)  # with no step yet, each stays where it is
        rule.learn(trials, trials[:, 0])
    assert trials[:, 0].tolist() == list(range(10)) * 3


def test_published_eq_15_grows_with_the_outcome():
    assert published.reinforcement(5 * ONE, 1 * ONE, 3) == approx(0.11920, abs=1e-5)  # sigmoid(−4/2)


def test_published_eq_16():
    # Membership 0.6, complement 0.8, so ½ · 2 · exp(−1.4 · 2).
    assert published.edo(2 * ONE[None], np.log(0.6) * ONE, ONE / 2) == approx(0.06081, abs=1e-5)


def test_published_eq_17():
    # The best's divergence is 0. The other's weight is 2 · exp(−(e^½ − 2e^−½)).
    assert published.ero_exponential(WEIGHTS, OUTCOMES)[:, 0] == approx([1, 1.29368], abs=1e-5)


def test_published_eq_18():
    # 2 · log(2e^−½ / e^½) = 2 (log 2 − 1)
    assert published.ero_logarithmic(WEIGHTS, OUTCOMES)[:, 0] == approx([0, -0.61371], abs=1e-5)


def test_published_eq_19_and_20():
    # The efforts have mean 1 and variance 1, so the memberships are 1 and e^−½: 0 · 3, and √(1 − 1/e) · 10.
    stolen = published.eso(WEIGHTS, np.array([[0.0], [2.0]]), np.array([3.0, 10.0]))
    assert stolen[:, 0] == approx([0, 7.9506], abs=1e-4)


def test_published_eq_21_adds_the_three_weights_to_the_effort():
    class Halves:
        def random(self, shape):
            return np.full(shape, 0.5)

        def integers(self, low, high, size):
            return np.full(size, low)

    efforts, bounds = np.array([[0.0], [2.0]]), np.array([[-9.0, 9.0]])
    rule = published.PublishedRule(efforts, OUTCOMES, bounds, Halves(), published.ero_exponential)
    # EDO: ¼ e^−½ = 0.15163. ERO: ½, and ½ exp(−(e^½ − e^−½)/2) = 0.29693.
    # ESO: √(1 − e^−¼) = 0.47032 times 3, and 1.
    assert rule.propose(True, True, True)[:, 0] == approx([1.03129, 2.45944], abs=1e-4)
