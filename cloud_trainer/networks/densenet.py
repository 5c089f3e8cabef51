"""DenseNet-BC (Huang et al. 2017), of any depth. Its layers are named so that DenseNet-121's weights fit."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from cloud_trainer.networks.backbone import Trunk

_GROWTH = 32
_STEM = 64
_AVERAGE = partial(nn.AvgPool2d, 2)


class DenseLayer(nn.Module):
    """Eq. 15: adds `_GROWTH` maps, made from all the maps before it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm1 = nn.BatchNorm2d(channels)
        self.conv1 = nn.Conv2d(channels, 4 * _GROWTH, 1, bias=False)
        self.norm2 = nn.BatchNorm2d(4 * _GROWTH)
        self.conv2 = nn.Conv2d(4 * _GROWTH, _GROWTH, 3, padding=1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        narrowed = self.conv1(self.norm1(maps).relu_())
        return torch.cat([maps, self.conv2(self.norm2(narrowed).relu_())], dim=1)


class DenseNet(Trunk):
    """`blocks` of (6, 12, 24, 16) are DenseNet-121; a shorter block keeps its first layers as they are."""

    pretrained = "timm/densenet121.ra_in1k"

    def __init__(self, blocks: Sequence[int], pool: Callable[[], nn.Module] = _AVERAGE) -> None:
        super().__init__()
        self.conv0 = nn.Conv2d(3, _STEM, 7, stride=2, padding=3, bias=False)
        self.norm0 = nn.BatchNorm2d(_STEM)
        self.relu0 = nn.ReLU(inplace=True)
        self.pool0 = nn.MaxPool2d(3, stride=2, padding=1)
        channels = _STEM
        for number, depth in enumerate(blocks, start=1):
            layers = {f"denselayer{n + 1}": DenseLayer(channels + n * _GROWTH) for n in range(depth)}
            self.add_module(f"denseblock{number}", nn.Sequential(OrderedDict(layers)))
            channels += depth * _GROWTH
            after = OrderedDict(norm=nn.BatchNorm2d(channels), relu=nn.ReLU(inplace=True))
            if number < len(blocks):
                # Pooling commutes with a 1×1 convolution, and pooling first quarters its cost.
                after.update(pool=pool(), conv=nn.Conv2d(channels, _STEM << number, 1, bias=False))
                channels = _STEM << number
            self.add_module(f"transition{number}", nn.Sequential(after))
        self.channels = channels
