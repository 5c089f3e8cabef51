from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_moons

from cloud_trainer.heads import RBFNN
from cloud_trainer.heads.rbf import RadialBasis
from cloud_trainer.heads.rbfnn import Network
from cloud_trainer.heads.sensitivity import published_sensitivity, sensitivity

ONE = RadialBasis(np.array([[0.0]]), np.array([2.0]))


def monte_carlo(basis, weights, features, reach):
    moved = features + np.random.default_rng(1).uniform(-reach, reach, features.shape)
    return (((basis.activate(moved) - basis.activate(features)) @ weights) ** 2).sum(axis=1).mean()


def test_the_gradient_matches_values_worked_by_hand():
    network, features, targets = (
        Network(ONE, np.array([[3.0]]), np.zeros(1)),
        np.array([[2.0]]),
        np.ones((1, 1)),
    )
    # The neuron gives 1/e, so the output is 0.103638 too high. Both other slopes are that times 3/e.
    slope = network.gradient(features, targets)
    assert network.error(features, targets) == pytest.approx(0.103638**2 / 2, rel=1e-4)
    got = [each.item() for each in (slope.bias, slope.weights, slope.basis.centres, slope.basis.widths)]
    assert got == pytest.approx([0.103638, 0.038126, 0.114379, 0.114379], abs=1e-6)


@pytest.mark.parametrize("part", ["centres", "widths"])
def test_the_gradient_agrees_with_finite_differences(part):
    rng = np.random.default_rng(0)
    basis = RadialBasis(rng.normal(size=(3, 4)), rng.uniform(1, 3, 3))
    network = Network(basis, rng.normal(size=(3, 2)), np.ones(2))
    samples, step = (
        (rng.normal(size=(20, 4)), rng.normal(size=(20, 2))),
        rng.normal(0, 1e-7, vars(basis)[part].shape),
    )
    moved = replace(network, basis=replace(basis, **{part: vars(basis)[part] + step}))
    expected = (vars(network.gradient(*samples).basis)[part] * step).sum()
    assert moved.error(*samples) - network.error(*samples) == pytest.approx(expected, rel=1e-4)


def test_descent_finds_a_misplaced_neuron_and_its_error_never_rises():
    features = np.linspace(-4, 4, 80)[:, None]
    targets, start = np.exp(-((features - 1) ** 2)), Network(ONE, np.array([[0.5]]), np.zeros(1))
    errors = [start.descend(features, targets, steps).error(features, targets) for steps in range(30)]
    assert (np.diff(errors) <= 0).all()
    found = start.descend(features, targets, 400).basis
    assert (found.centres.item(), found.widths.item()) == pytest.approx((1, 1), abs=0.01)


@pytest.mark.parametrize("unit", [1, 1000])
def test_growing_and_descent_each_improve_on_the_class_means(unit):
    points, labels = make_moons(600, noise=0.1, random_state=0)
    points, targets = unit * points, np.eye(2)[labels]
    start, descended, grown = (
        RBFNN(grow=grow, steps=steps, random_state=0).fit(points[:300], labels[:300])
        for grow, steps in ((False, 0), (False, 50), (True, 50))
    )
    assert descended.network_.error(points, targets) < start.network_.error(points, targets)
    assert grown.score(points[300:], labels[300:]) > 0.95 > start.score(points[300:], labels[300:])


def test_the_published_sensitivity_matches_a_value_worked_by_hand():
    # σ² = 2, and d is always 1: φ = 9 e^−0.5, ξ = φ / 4, and Eq. 32 is ξ (1/45 + 1/3).
    got = published_sensitivity(ONE, np.array([[3.0]]), np.array([[-1.0], [1]]), reach=1)
    assert got == pytest.approx(0.485225, abs=1e-6)


def test_both_sensitivities_agree_with_monte_carlo_for_one_wide_neuron():
    features = np.random.default_rng(0).normal(size=(20_000, 30))
    case = RadialBasis(np.full((1, 30), 0.5), np.array([12.0])), np.array([[2.0]]), features, 0.1
    assert sensitivity(*case) == pytest.approx(monte_carlo(*case), rel=0.03)
    assert published_sensitivity(*case) == pytest.approx(monte_carlo(*case), rel=0.06)


def test_only_the_first_order_sensitivity_holds_where_neurons_overlap():
    rng = np.random.default_rng(0)
    basis = RadialBasis(rng.normal(0, 0.2, (2, 30)), np.full(2, 12.0))
    case = basis, np.array([[1.0, -2], [-1, 2]]), rng.normal(size=(20_000, 30)), 0.1
    assert sensitivity(*case) == pytest.approx(monte_carlo(*case), rel=0.03)
    assert published_sensitivity(*case) > 10 * monte_carlo(*case)
