"""From a trunk's last map to the few features that a head sees."""

from typing import ClassVar

import torch
from torch import Tensor, nn

PEAKS = 8


class Trunk(nn.Sequential):
    channels: int
    pretrained: ClassVar[str | None] = None
    """The Hugging Face model that it starts from by default."""


def shares(cells: Tensor) -> Tensor:
    """Each cell's share in each channel's mean, and in the mean of its strongest cells.

    A few small lesions vanish in a mean over the whole retina; the peaks keep them.
    """
    flat = cells.flatten(2)
    count = min(PEAKS, flat.shape[2])
    strongest, places = flat.topk(count)
    both = torch.cat(
        [flat / flat.shape[2], torch.zeros_like(flat).scatter(2, places, strongest / count)], dim=1
    )
    return torch.unflatten(both, 2, cells.shape[2:])


def pool(cells: Tensor) -> Tensor:
    return shares(cells).sum((2, 3))


class Backbone(nn.Module):
    """A trunk, pooled and projected. Its feature map sums to its features, less a constant."""

    def __init__(self, trunk: Trunk, projection: Tensor, offset: Tensor) -> None:
        super().__init__()
        self.trunk = trunk
        self.projection = nn.Parameter(projection[..., None, None].contiguous())
        self.offset = nn.Parameter(offset)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        feature_map = torch.conv2d(shares(self.trunk(image)), self.projection)
        return feature_map.sum((2, 3)) + self.offset, feature_map
