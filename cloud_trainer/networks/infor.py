"""The Infor-Layer, the Infor-Pool and their gains (doi:10.1038/s41598-023-31462-6).

A gain takes a tensor to each value's membership, from 0 to 1. `torch.sigmoid` is one (Eq. 17).
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

Gain = Callable[[Tensor], Tensor]

_LEAST_VARIANCE = 1e-6  # values that are all alike belong fully, where Eq. 12 would give 0/0


@dataclass(frozen=True)
class SigmoidGain:
    """Eq. 15 with a centre. With a `window`, it judges the mean of the square around each value."""

    slope: float = 1
    centre: float = 0
    window: int = 1

    def __post_init__(self) -> None:
        _require_odd(self.window, 1)

    def __call__(self, source: Tensor) -> Tensor:
        judged = _local_mean(source, self.window) if self.window > 1 else source
        return torch.sigmoid(self.slope * (judged - self.centre))


def exponential_gain(source: Tensor) -> Tensor:
    """exp(−|x|), with each map scaled to a peak of 1, so that a stronger value is never made the weaker."""
    strength = source.abs()
    return torch.exp(-strength / (strength.amax((-2, -1), keepdim=True) + 1e-3))


@dataclass(frozen=True)
class GaussianGain:
    """Eq. 10–12, with the mean and spread taken over `axes`: a map's, or `(0,)` for a table's columns."""

    axes: tuple[int, ...] = (-2, -1)

    def __call__(self, source: Tensor) -> Tensor:
        squares = (source - source.mean(self.axes, keepdim=True)) ** 2
        return _bell(squares, squares.mean(self.axes, keepdim=True))


@dataclass(frozen=True)
class LocalGaussianGain:
    """Eq. 10–12 over the square around each value, so that a lone speck hardly belongs."""

    window: int = 3

    def __post_init__(self) -> None:
        _require_odd(self.window, 3)

    def __call__(self, source: Tensor) -> Tensor:
        source = source.float()  # a difference of squares is lost in bfloat16
        mean, mean_square = _local_mean(source, self.window), _local_mean(source * source, self.window)
        return _bell((source - mean) ** 2, (mean_square - mean * mean).relu())


def _require_odd(window: int, least: int) -> None:
    if window < least or window % 2 == 0:
        raise ValueError(f"The window must be odd, and at least {least}.")


def _local_mean(source: Tensor, window: int) -> Tensor:
    return avg_pool2d(source, window, 1, window // 2, count_include_pad=False)


def _bell(squares: Tensor, variance: Tensor) -> Tensor:
    return torch.exp(-0.5 * squares / (variance + _LEAST_VARIANCE))


class HanmanAnirbanGain(nn.Module):
    """Eq. 6: exp(−|a·x³ + b·x² + c·x + d|^α). With `learn`, gradient descent moves all five."""

    def __init__(
        self, a: float = 0, b: float = 0, c: float = 1, d: float = 0, alpha: float = 1, *, learn: bool = False
    ) -> None:
        super().__init__()
        if not alpha > 0:
            raise ValueError("alpha must be above 0.")
        self.a, self.b, self.c, self.d, self.log_alpha = (
            nn.Parameter(value, requires_grad=learn)
            for value in (*(torch.tensor(float(x)) for x in (a, b, c, d)), torch.tensor(float(alpha)).log())
        )

    def forward(self, source: Tensor) -> Tensor:
        cubic = ((self.a * source + self.b) * source + self.c) * source + self.d
        # A power under 1 has no slope at 0.
        return torch.exp(-((cubic.abs() + 1e-12) ** self.log_alpha.exp()))


class InforLayer(nn.Module):
    """Eq. 3, 13 and 18: each value times its membership, x·G(x). With the sigmoid, that is swish (Eq. 15)."""

    def __init__(self, gain: Gain = torch.sigmoid) -> None:
        super().__init__()
        self.gain = gain

    def forward(self, source: Tensor) -> Tensor:
        return source * self.gain(source)


class InforPool(nn.Sequential):
    """Eq. 19–21: each window's effective information, which is its mean information value (Eq. 8 and 14)."""

    def __init__(
        self, gain: Gain = torch.sigmoid, window: int = 2, stride: int | None = None, padding: int = 0
    ) -> None:
        super().__init__(InforLayer(gain), nn.AvgPool2d(window, stride, padding))
