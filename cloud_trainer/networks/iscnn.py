"""Information-set convolutional networks (doi:10.1038/s41598-023-31462-6)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from cloud_trainer.networks.backbone import Trunk


def exponential_gain(source: Tensor) -> Tensor:
    """exp(−|x|), with each map scaled to a peak of 1, so that a stronger value is never made the weaker."""
    strength = source.abs()
    return torch.exp(-strength / (strength.amax((2, 3), keepdim=True) + 1e-3))


class InforLayer(nn.Module):
    """Eq. 3: each value times its membership, x·G(x). With the sigmoid, that is swish (Eq. 15)."""

    def __init__(self, gain: Callable[[Tensor], Tensor] = torch.sigmoid) -> None:
        super().__init__()
        self.gain = gain

    def forward(self, source: Tensor) -> Tensor:
        return source * self.gain(source)


class InforPool(nn.Sequential):
    """Eq. 8: the normalised effective information of each window, which is its mean information value."""

    def __init__(self, gain: Callable[[Tensor], Tensor] = torch.sigmoid) -> None:
        super().__init__(InforLayer(gain), nn.AvgPool2d(2))


class ISCNN(Trunk):
    """ISCNN-I has Infor-Pool for max pooling, II an Infor-Layer on its input, and III both.

    Each block is that many 3×3 convolutions, then a pool.
    """

    def __init__(self, blocks: Sequence[int], *, infor_pool: bool, infor_input: bool) -> None:
        super().__init__(*([InforLayer(exponential_gain)] if infor_input else []))
        channels = 3
        for number, depth in enumerate(blocks):
            for _ in range(depth):
                width = min(16 * 2**number, 256)
                convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
                self.extend([convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)])
                channels = width
            self.append(InforPool() if infor_pool else nn.MaxPool2d(2))
        self.channels = channels
