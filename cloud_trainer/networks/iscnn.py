"""Information-set networks and their plain baselines (doi:10.1038/s41598-023-31462-6)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from torch import nn

from cloud_trainer.networks.backbone import Trunk
from cloud_trainer.networks.infor import (
    Gain,
    InforLayer,
    InforPool,
    LocalGaussianGain,
    SigmoidGain,
    exponential_gain,
)

_MAX_POOL, _AVERAGE_POOL = partial(nn.MaxPool2d, 2), partial(nn.AvgPool2d, 2)


@dataclass(frozen=True)
class Design:
    """Fig. 1: the networks differ only in their pools, and in what comes before the first convolution."""

    pool: Callable[[], nn.Module]
    entry: Callable[[], nn.Module] | None = None


DESIGNS = {
    "cnn": Design(_MAX_POOL),
    "cnn-average": Design(_AVERAGE_POOL),
    "cnn-average-blur": Design(_AVERAGE_POOL, partial(nn.AvgPool2d, 3, 1, 1, count_include_pad=False)),
    "iscnn-1": Design(InforPool),
    "iscnn-2": Design(_MAX_POOL, partial(InforLayer, exponential_gain)),
    "iscnn-3": Design(InforPool, partial(InforLayer, exponential_gain)),
    "iscnn-3-gaussian": Design(InforPool, partial(InforLayer, LocalGaussianGain())),
    # For bright strokes on black, from 0 to 1: a pixel belongs if a third of its neighbourhood is lit.
    "iscnn-3-window": Design(InforPool, partial(InforLayer, SigmoidGain(slope=10, centre=0.3, window=3))),
}


class ISCNN(Trunk):
    """For colour pictures. Each block is that many 3×3 convolutions, then a pool."""

    def __init__(self, blocks: Sequence[int], design: Design) -> None:
        super().__init__(*([design.entry()] if design.entry else []))
        channels = 3
        for number, depth in enumerate(blocks):
            for _ in range(depth):
                width = min(16 * 2**number, 256)
                convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
                self.extend([convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)])
                channels = width
            self.append(design.pool())
        self.channels = channels


def digit_network(design: Design, classes: int = 10) -> nn.Sequential:
    """From 1×28×28 pixels, from 0 to 1, to a score for each class."""
    return nn.Sequential(
        *([design.entry()] if design.entry else []),
        *(nn.Conv2d(1, 16, 5), nn.ReLU(), design.pool()),
        *(nn.Conv2d(16, 32, 5), nn.ReLU(), design.pool()),
        *isnn([32 * 4 * 4, 100, classes], gain=None),
    )


def isnn(widths: Sequence[int], gain: Gain | None = torch.sigmoid) -> nn.Sequential:
    """Fig. 5: an Infor-Layer after the input and each hidden layer. With no gain, the plain dense net."""
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise(widths):
        layers += [*([InforLayer(gain)] if gain else []), nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])
