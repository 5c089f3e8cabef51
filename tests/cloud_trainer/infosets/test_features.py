import numpy as np
import pytest

from cloud_trainer.infosets import RoughSet, decompose, deep_features, window_features
from cloud_trainer.infosets.deep import embedded_membership
from cloud_trainer.infosets.transforms import gaussian, hanman, hanman_tsallis, renyi_sigmoid


def by_hand(expected):
    return pytest.approx(np.array(expected), abs=2e-6)


def test_the_transforms_match_values_worked_by_hand():
    half = np.array(0.5)
    assert gaussian(np.array(7), 3, 2) == by_hand(0.135335)  # e^−2
    assert hanman(half, 0.8) == by_hand(0.335160)  # 0.5 e^−0.4
    assert hanman_tsallis(half, alpha=2) == by_hand(0.642013)  # 0.5 e^0.25
    assert hanman_tsallis(half) == by_hand(0.663910)  # 0.5 e^(0.170123 / 0.6)
    assert renyi_sigmoid(half, 0.6) == by_hand(0.659146)  # the sigmoid of 0.4 e^0.5


def test_each_whole_window_gives_the_transform_of_its_own_histogram():
    image = np.array([[255, 255, 0, 9, 1], [255, 255, 9, 0, 2], [3, 4, 5, 6, 7]], np.uint8)
    # One level: 1 + 1. Two levels: twice 0.5 (0.5^−2 + e^0.25).
    assert window_features(image, window=2, alpha=2) == by_hand([[2, 5.284025]])
    assert window_features(image, window=2) == by_hand([[2, 7.677424]])


@pytest.mark.parametrize(
    ("kind", "gamma", "expected"),
    [
        ("membership", 0.5, 0.6),
        ("separate-gains", 1, 0.688750),  # 0.6 e^−0.6 + 0.8 e^−0.8
        ("shared-gain", 1, 0.866297),  # 1.4 e^−0.48
        ("separate-gains", 0.5, 0.722683),
        ("shared-gain", 0.5, 0.834785),
    ],
)
def test_embedded_memberships_match_values_worked_by_hand(kind, gamma, expected):
    assert embedded_membership(np.array(0.6), kind, gamma) == by_hand(expected)


def test_deep_features_average_over_the_maps_or_over_the_cells():
    stack = np.array([[[0.5, 1], [0.2, 0.4], [0.6, 1]]])
    assert deep_features(stack, "membership") == by_hand([[0.2, 0.7]])
    assert deep_features(stack, "membership", average="cells") == by_hand([[0.25, 0.65]])


def test_the_rough_part_is_the_magnitude_of_the_haar_details():
    smooth, rough = decompose(np.array([[1.0, 3, 9], [5, 11, 9], [9, 9, 9]]))
    # The details are (1 − 3 + 5 − 11) / 4, (1 + 3 − 5 − 11) / 4 and (1 − 3 − 5 + 11) / 4.
    assert smooth == by_hand([[5]]) and rough == by_hand([[np.sqrt(4 + 9 + 1)]])


def test_a_rough_set_matches_values_worked_by_hand():
    smooth, rough = np.array([[[1, 0.5], [0.25, 0.64]]]), np.array([[[0.5], [0.6]]])
    # 1 √0.25, 0.5 √0.64, 0.5 √0.8, and the first two over the third.
    assert RoughSet.of(smooth, rough, gamma=0.5).features() == by_hand([[0.5, 0.4, 0.447214, 2.012461]])
    assert np.isfinite(RoughSet.of(smooth, 0 * rough).roughness).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: window_features(np.zeros((30, 30))), "8-bit"),
        (lambda: window_features(np.zeros((9, 30), np.uint8)), "one window"),
        (lambda: window_features(np.zeros((30, 30), np.uint8), alpha=1), "alpha"),
        (lambda: deep_features(np.full((1, 2, 2), 1.5), "membership"), "from 0 to 1"),
        (lambda: deep_features(np.full((1, 2, 2), np.nan), "membership"), "from 0 to 1"),
        (lambda: deep_features(np.ones((1, 2, 2)), "first"), "kind must be"),
        (lambda: deep_features(np.ones((1, 2, 2)), "shared-gain", gamma=0), "gamma"),
        (lambda: RoughSet.of(np.ones((1, 2, 2)), np.ones((1, 2, 2)), gamma=-1), "gamma"),
    ],
)
def test_what_has_no_features_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
