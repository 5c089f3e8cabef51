from math import exp

import pytest
import torch
from pytest import approx

from cloud_trainer.networks.infor import (
    GaussianGain,
    HanmanAnirbanGain,
    InforLayer,
    InforPool,
    LocalGaussianGain,
    SigmoidGain,
    exponential_gain,
)

SQUARE = torch.tensor([[[[0.0, 1], [-1, 2]]]])
GAINS = [
    SigmoidGain(window=3),
    exponential_gain,
    GaussianGain(),
    LocalGaussianGain(),
    HanmanAnirbanGain(alpha=0.5),
]


@pytest.mark.parametrize(
    ("gain", "by_hand"),
    [
        (torch.sigmoid, [0, 0.7311, -0.2689, 1.7616]),
        (SigmoidGain(slope=2, centre=1), [0, 0.5, -0.0180, 1.7616]),
        (SigmoidGain(2, 0, window=3), [0, 0.7311, -0.7311, 1.4621]),  # every window's mean is 0.5
        (exponential_gain, [0, exp(-1 / 2), -exp(-1 / 2), 2 * exp(-1)]),  # the peak is 2
        (GaussianGain(), [0, exp(-0.1), -exp(-0.9), 2 * exp(-0.9)]),  # the mean is 0.5, the variance 1.25
        (HanmanAnirbanGain(), [0, exp(-1), -exp(-1), 2 * exp(-2)]),
        # The cubic is 1.5 at 1, −0.5 at −1 and 2.5 at 2.
        (HanmanAnirbanGain(0.25, -0.5, 0.75, 1, alpha=0.5), [0, 0.2938, -0.4931, 0.4115]),
    ],
)
def test_a_layer_and_a_pool_match_values_worked_by_hand(gain, by_hand):
    assert InforLayer(gain)(SQUARE).flatten().tolist() == approx(by_hand, abs=5e-4)
    assert InforPool(gain)(SQUARE).item() == approx(sum(by_hand) / 4, abs=5e-4)


def test_the_default_is_swish_over_two_by_two():
    torch.testing.assert_close(InforPool()(SQUARE).squeeze(), torch.nn.functional.silu(SQUARE).mean())


def test_a_tables_effective_information_is_by_column():
    table = torch.tensor([[1.0, 5], [2, 5], [3, 5]])  # the first column's mean is 2, its variance 2/3
    effective = InforLayer(GaussianGain(axes=(0,)))(table).mean(dim=0)
    assert effective.tolist() == approx([(2 + 4 * exp(-0.75)) / 3, 5], abs=1e-5)


def test_a_local_gaussian_removes_salt_and_keeps_a_stroke():
    salt, stroke = torch.zeros(2, 1, 1, 5, 5)
    salt[..., 2, 2] = stroke[..., 1:3] = 1
    layer = InforLayer(LocalGaussianGain())
    assert layer(salt).sum().item() == approx(exp(-4), abs=1e-5)  # the mean is 1/9, the variance 8/81
    # The mean is 2/3 and the variance 2/9, at the border too, where the window is cut short.
    assert layer(stroke)[0, 0, :, 1].tolist() == approx([exp(-1 / 4)] * 5, abs=1e-5)


def test_the_general_gain_holds_the_gaussian():
    scale = (2 * 1.25) ** -0.5
    general = HanmanAnirbanGain(c=scale, d=-0.5 * scale, alpha=2)
    torch.testing.assert_close(general(SQUARE), GaussianGain()(SQUARE))


def test_the_general_gain_learns_only_if_asked():
    assert not InforLayer(HanmanAnirbanGain())(SQUARE).requires_grad
    layer = InforLayer(HanmanAnirbanGain(alpha=0.5, learn=True))
    layer(SQUARE).sum().backward()
    slopes = torch.stack([parameter.grad for parameter in layer.parameters()])
    assert slopes.isfinite().all() and slopes.count_nonzero() == 5


@pytest.mark.parametrize("gain", GAINS)
@pytest.mark.parametrize("level", [0, 0.3, 1000])
def test_a_flat_map_has_finite_values_and_slopes(gain, level):
    source = torch.full((1, 1, 4, 4), float(level), requires_grad=True)
    pooled = InforPool(gain)(source)
    pooled.sum().backward()
    assert pooled.isfinite().all() and source.grad.isfinite().all()


@pytest.mark.parametrize("gain", GAINS)
def test_a_membership_is_from_0_to_1_and_ignores_the_rest_of_the_batch(gain):
    batch = 5 * torch.randn(3, 2, 6, 6, generator=torch.Generator().manual_seed(0))
    assert 0 <= gain(batch).min() <= gain(batch).max() <= 1
    torch.testing.assert_close(gain(batch)[:1], gain(batch[:1]))


def test_a_pools_size_follows_its_window_stride_and_padding():
    assert InforPool(window=3, stride=2, padding=1)(torch.ones(1, 3, 9, 9)).shape == (1, 3, 5, 5)


@pytest.mark.parametrize("make", [lambda: LocalGaussianGain(4), lambda: HanmanAnirbanGain(alpha=0)])
def test_a_gain_that_has_no_meaning_is_refused(make):
    with pytest.raises(ValueError, match="must be"):
        make()
