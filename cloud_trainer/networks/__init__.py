"""The networks. A trunk turns a prepared image into a map; a backbone pools that map into features."""

from collections.abc import Callable, Sequence
from functools import partial

from cloud_trainer.networks.backbone import Backbone, Trunk
from cloud_trainer.networks.deepinfonet import DeepInfoNet
from cloud_trainer.networks.densenet import DenseNet
from cloud_trainer.networks.infor import InforPool
from cloud_trainer.networks.iscnn import DESIGNS, ISCNN

__all__ = ["ISCNN", "TRUNKS", "Backbone", "DenseNet", "Trunk"]

TRUNKS: dict[str, Callable[[Sequence[int]], Trunk]] = {
    "densenet": DenseNet,
    "densenet-infor": lambda blocks: DenseNet(blocks, InforPool),
    **{
        name: partial(ISCNN, design=DESIGNS[name])
        for name in ("cnn", "cnn-average", "iscnn-1", "iscnn-2", "iscnn-3")
    },
    "deepinfonet": DeepInfoNet,
}
"""Each takes the number of layers in each block."""
