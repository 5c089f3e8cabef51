"""The networks. A trunk turns a prepared image into a map; a backbone pools that map into features."""

from collections.abc import Callable, Sequence

from cloud_trainer.networks.backbone import Backbone, Trunk
from cloud_trainer.networks.densenet import DenseNet
from cloud_trainer.networks.iscnn import ISCNN

__all__ = ["ISCNN", "TRUNKS", "Backbone", "DenseNet", "Trunk"]

TRUNKS: dict[str, Callable[[Sequence[int]], Trunk]] = {
    "densenet": DenseNet,
    "iscnn-1": lambda blocks: ISCNN(blocks, infor_pool=True, infor_input=False),
    "iscnn-2": lambda blocks: ISCNN(blocks, infor_pool=False, infor_input=True),
    "iscnn-3": lambda blocks: ISCNN(blocks, infor_pool=True, infor_input=True),
}
"""Each takes the number of layers in each block."""
