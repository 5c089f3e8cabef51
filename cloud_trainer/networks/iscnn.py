"""Information-set convolutional networks (doi:10.1038/s41598-023-31462-6)."""

from collections.abc import Sequence

from torch import nn

from cloud_trainer.networks.backbone import Trunk
from cloud_trainer.networks.infor import InforLayer, InforPool, exponential_gain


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
