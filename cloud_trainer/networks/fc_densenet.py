"""The fully convolutional DenseNet that segments the heart (doi:10.18280/ts.420321, Figures 2 and 3)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

_GROWTH = 12
_STEM = {3: 12, 5: 6, 7: 6}  # maps from each size of kernel


class Layer(nn.Sequential):
    def __init__(self, channels: int, maps: int, kernel: int, dropout: float) -> None:
        super().__init__(
            nn.BatchNorm2d(channels),
            nn.ELU(inplace=True),
            nn.Conv2d(channels, maps, kernel, padding=kernel // 2, bias=False),
            nn.Dropout2d(dropout),
        )


class DenseBlock(nn.Module):
    """Eq. 15. Its output is the maps that its layers added."""

    def __init__(self, channels: int, depth: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(channels + n * _GROWTH, _GROWTH, 3, dropout) for n in range(depth))

    def forward(self, maps: Tensor) -> Tensor:
        added: list[Tensor] = []
        for layer in self.layers:
            added.append(layer(torch.cat([maps, *added], dim=1) if added else maps))
        return torch.cat(added, dim=1)


class UpStage(nn.Module):
    """A transition up, the projected skip added to it, and a dense block with a residual path around it."""

    def __init__(self, channels: int, skipped: int, depth: int, dropout: float) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(channels, channels, 3, stride=2, padding=1, output_padding=1, bias=False)
        self.skip = Layer(skipped, channels, 1, dropout)
        self.block = DenseBlock(channels, depth, dropout)
        self.residual = nn.Conv2d(channels, depth * _GROWTH, 1, bias=False)

    def forward(self, maps: Tensor, skipped: Tensor) -> Tensor:
        joined = self.up(maps) + self.skip(skipped)
        output: Tensor = self.block(joined) + self.residual(joined)
        return output


class FCDenseNet(nn.Module):
    """`blocks` are the depths on the way down, the bottleneck last; the way up mirrors them."""

    def __init__(self, channels: int, classes: int, blocks: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.stem = nn.ModuleList(nn.Conv2d(channels, n, k, padding=k // 2) for k, n in _STEM.items())
        self.blocks, self.downs, self.ups = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        channels = sum(_STEM.values())
        for depth, deeper in pairwise(blocks):
            self.blocks.append(DenseBlock(channels, depth, dropout))
            channels += depth * _GROWTH
            self.downs.append(nn.Sequential(Layer(channels, channels, 1, dropout), nn.MaxPool2d(2)))
            self.ups.insert(0, UpStage(deeper * _GROWTH, channels, depth, dropout))
        self.bottleneck = DenseBlock(channels, blocks[-1], dropout)
        self.residual = nn.Conv2d(channels, blocks[-1] * _GROWTH, 1, bias=False)
        last = blocks[0] * _GROWTH
        self.scores = nn.Sequential(nn.BatchNorm2d(last), nn.ELU(inplace=True), nn.Conv2d(last, classes, 1))

    def forward(self, image: Tensor) -> Tensor:
        """A score for each class at each pixel."""
        maps, skips = torch.cat([path(image) for path in self.stem], dim=1), []
        for block, down in zip(self.blocks, self.downs, strict=True):
            skips.append(torch.cat([maps, block(maps)], dim=1))
            maps = down(skips[-1])
        maps = self.bottleneck(maps) + self.residual(maps)
        for up in self.ups:
            maps = up(maps, skips.pop())
        scores: Tensor = self.scores(maps)
        return scores


class Segmenter(nn.Module):
    """As a bundle's backbone: its map is each class's probability, and its features are that map's means."""

    def __init__(self, trunk: FCDenseNet) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        chances = self.trunk(image).softmax(dim=1)
        return chances.mean((2, 3)), chances
