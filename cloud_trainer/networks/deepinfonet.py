"""DeepInfoNet, of the EB-OLM paper: plain blocks, whose maps are read as memberships of the image."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, max_pool2d

from cloud_trainer.infosets.deep import GAMMA, KINDS, Kind, require_gamma
from cloud_trainer.infosets.estimator import require_choice
from cloud_trainer.networks.backbone import Trunk

_MARGIN = 1e-3  # μ^γ and its complement's have no slope at 0 and 1


class DeepInfoNet(Trunk):
    """Each block is that many 3×3 convolutions, each normalised, and a max pool. The paper has (2, 2, 2).

    Its output is the information values of that `kind` from every block, at the last one's size.
    """

    def __init__(
        self, blocks: Sequence[int], kind: Kind = "membership", gamma: float = GAMMA, width: int = 16
    ) -> None:
        super().__init__()
        require_choice("kind", kind, KINDS)
        require_gamma(gamma)
        self.kind, self.gamma, self.channels = kind, gamma, 0
        channels = 3
        for number, depth in enumerate(blocks):
            layers: list[nn.Module] = []
            for _ in range(depth):
                maps = min(width * 2**number, 256)
                layers += [
                    nn.ReLU(),
                    nn.Conv2d(channels, maps, 3, padding=1, bias=False),
                    nn.BatchNorm2d(maps),
                ]
                channels = maps
            # A block's ReLU comes first, so that its maps keep their sign; the image needs none.
            self.append(nn.Sequential(*layers[0 if number else 1 :], nn.MaxPool2d(2)))
            self.channels += channels

    def stacks(self, image: Tensor, pooling: int = 1) -> list[Tensor]:
        """For each block, the image and then the maps, from 0 to 1, as `infosets.deep` takes them.

        All have the last block's size, divided by `pooling`.
        """
        grey = avg_pool2d(image.mean(1, keepdim=True), pooling * 2 ** len(self))
        stacks, maps = [], image
        for number, block in enumerate(self, start=1):
            maps = block(maps)
            reduced = max_pool2d(maps, pooling * 2 ** (len(self) - number))
            stacks.append(torch.cat([grey, reduced], dim=1).sigmoid())
        return stacks

    def forward(self, image: Tensor) -> Tensor:
        return torch.cat([stack[:, :1] * self._embedded(stack[:, 1:]) for stack in self.stacks(image)], dim=1)

    def _embedded(self, maps: Tensor) -> Tensor:
        """`infosets.deep.embedded_membership`, in a form that trains and exports."""
        if self.kind == "membership":
            return maps
        maps = maps.float().clamp(_MARGIN, 1 - _MARGIN)
        member, other = maps.pow(self.gamma), (1 - maps * maps).pow(self.gamma / 2)
        if self.kind == "separate-gains":
            return member * torch.exp(-member) + other * torch.exp(-other)
        return (member + other) * torch.exp(-member * other)
