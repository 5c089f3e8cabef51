"""A DenseNet backbone as a graph of 8-bit integers.

One range for a whole tensor, as quantising tools use, ruins a DenseNet: its joined maps differ a hundredfold
in size. Here every channel has its own range, which the next layer's weights take in. So ONNX sees scales of
1, and joining maps is a plain copy.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike
from onnx import TensorProto, helper
from torch import Tensor, nn
from torch.nn.functional import pad, pixel_unshuffle
from torch.nn.utils.fusion import fuse_conv_bn_eval

from cloud_trainer.networks.backbone import PEAKS, Backbone
from cloud_trainer.networks.densenet import DenseLayer, DenseNet

# By a map's stride, how far its range goes beyond the samples'. Deep channels answer seldom, and strongly.
_HEADROOM = {2: 1.0, 4: 1.2, 8: 1.6, 16: 2.5}
_OPSET, _IR_VERSION = 18, 8


@dataclass(frozen=True)
class _Maps:
    """A tensor of the graph. Each channel's value is `step * integer + least`."""

    name: str
    samples: Tensor
    step: Tensor
    least: Tensor


def has_integer_form(backbone: nn.Module) -> bool:
    if not (isinstance(backbone, Backbone) and isinstance(backbone.trunk, DenseNet)):
        return False
    pools = (part for name, part in backbone.named_modules() if name.endswith(".pool"))
    return all(type(pool) is nn.AvgPool2d for pool in pools)


@torch.no_grad()
def integer_graph(backbone: Backbone, samples: Tensor) -> bytes:
    """It gives `features` alone. `samples` are inputs, from which each channel's range is taken."""
    graph, trunk = _Graph(samples), dict(backbone.eval().trunk.named_modules())
    maps = graph.stem(_fused(trunk["conv0"], trunk["norm0"]))
    pooled = graph.node("MaxPool", maps.name, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    maps = _Maps(pooled, trunk["pool0"](maps.samples), maps.step, maps.least)
    for name, part in trunk.items():
        if isinstance(part, DenseLayer):
            grown = graph.convolve(maps, _as_convolution(part.norm1), rectify=True)
            grown = graph.convolve(grown, _fused(part.conv1, part.norm2), rectify=True)
            maps = graph.join(maps, graph.convolve(grown, part.conv2))
        elif name.startswith("transition") and isinstance(part, nn.BatchNorm2d):
            maps = graph.convolve(maps, _as_convolution(part), rectify=True)
        elif isinstance(part, nn.AvgPool2d):
            average = nn.Conv2d(len(maps.step), len(maps.step), 2, 2, groups=len(maps.step), bias=False)
            average.weight.fill_(0.25)
            maps = graph.convolve(maps, average, rectify=True)
        elif name.startswith("transition") and isinstance(part, nn.Conv2d):
            maps = graph.convolve(maps, part)
    return graph.finish(maps, backbone)


def _fused(convolution: Any, norm: Any) -> nn.Conv2d:
    fused: nn.Conv2d = fuse_conv_bn_eval(convolution, norm)
    return fused


def _as_convolution(norm: nn.BatchNorm2d) -> nn.Conv2d:
    same = nn.Conv2d(norm.num_features, norm.num_features, 1, groups=norm.num_features, bias=False).eval()
    same.weight.fill_(1)
    return _fused(same, norm)


class _Graph:
    def __init__(self, samples: Tensor) -> None:
        self._samples = samples
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}{len(self._nodes)}"
        outputs = [name, f"{name}.places"] if operator == "TopK" else [name]
        self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return name

    def constant(self, values: ArrayLike, kind: str) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(onnx.numpy_helper.from_array(np.asarray(values).astype(kind), name))
        return name

    def stem(self, layer: nn.Conv2d) -> _Maps:
        """ONNX Runtime is slow on three channels, so each 2×2 of pixels becomes one of twelve channels."""
        padded, middle = pad(self._samples, (4, 2, 4, 2)), self.constant(128, "u1")
        step, half = float(padded.abs().max()) / 127, padded.shape[2] // 2
        name = self.node("QuantizeLinear", "image", self.constant(step, "f4"), middle)
        name = self.node("Pad", name, self.constant([0, 0, 4, 4, 0, 0, 2, 2], "i8"), middle)
        name = self.node("Reshape", name, self.constant([1, 3, half, 2, half, 2], "i8"))
        name = self.node("Transpose", name, perm=[0, 2, 4, 1, 3, 5])
        name = self.node("Reshape", name, self.constant([1, half, half, 12], "i8"))
        name = self.node("Transpose", name, perm=[0, 3, 1, 2])
        maps = _Maps(name, pixel_unshuffle(padded, 2), torch.full([12], step), torch.full([12], -128 * step))
        folded = nn.Conv2d(12, layer.out_channels, 4)
        folded.weight.data, folded.bias = pixel_unshuffle(pad(layer.weight, (1, 0, 1, 0)), 2), layer.bias
        return self.convolve(maps, folded, rectify=True)

    def join(self, *parts: _Maps) -> _Maps:
        return _Maps(
            self.node("Concat", *(part.name for part in parts), axis=1),
            torch.cat([part.samples for part in parts], dim=1),
            torch.cat([part.step for part in parts]),
            torch.cat([part.least for part in parts]),
        )

    def convolve(self, maps: _Maps, layer: nn.Conv2d, rectify: bool = False) -> _Maps:
        """A range that starts at 0 rectifies. Only such maps may be padded."""
        answers = layer(maps.samples)
        mean = answers.mean((0, 2, 3))
        headroom = _HEADROOM[min(self._samples.shape[2] // answers.shape[2], max(_HEADROOM))]
        least = 0 * mean if rectify else mean + headroom * (answers.amin((0, 2, 3)) - mean)
        most = mean + headroom * (answers.amax((0, 2, 3)) - mean)
        # A channel that the samples never woke still gets a range.
        step = torch.maximum(most - least, answers.std((0, 2, 3)) + 1e-6) / 255

        def each_weight(channels: Tensor) -> Tensor:
            return channels.view(layer.groups, -1, 1, 1)

        def summed(weights: Tensor, channels: Tensor) -> Tensor:
            return (weights * each_weight(channels)).sum((1, 2, 3))

        bias = summed(layer.weight, maps.least) + (0 if layer.bias is None else layer.bias)
        bias = (bias - least) / step
        weights = layer.weight * each_weight(maps.step) / step.view(-1, 1, 1, 1)
        unit = torch.maximum(weights.abs().amax((1, 2, 3)) / 127, (bias.abs() + 1) / 2**24).view(-1, 1, 1, 1)
        whole = (weights / unit).round()
        # The bias makes up for what rounding the weights does to an average input.
        bias += summed(weights - whole * unit, (maps.samples.mean((0, 2, 3)) - maps.least) / maps.step)
        one, unit = self.constant(1, "f4"), unit.flatten()
        name = self.node(
            "QLinearConv",
            *(maps.name, one, self.constant(0, "u1")),
            *(self.constant(whole, "i1"), self.constant(unit, "f4"), self.constant(0, "i1")),
            *(one, self.constant(0, "u1"), self.constant((bias / unit).round(), "i4")),
            strides=layer.stride,
            pads=[*layer.padding] * 2,
            group=layer.groups,
        )
        return _Maps(name, answers.relu_() if rectify else answers, step, least)

    def finish(self, maps: _Maps, backbone: Backbone) -> bytes:
        cells = self.node("Reshape", maps.name, self.constant([1, len(maps.step), -1], "i8"))
        cells = self.node("Cast", cells, to=TensorProto.FLOAT)
        count = self.constant([min(PEAKS, maps.samples[0, 0].numel())], "i8")
        means = (
            self.node("ReduceMean", some, self.constant([2], "i8"), keepdims=0)
            for some in (cells, self.node("TopK", cells, count, sorted=0))
        )
        projection = self.constant(backbone.projection.flatten(1) * maps.step.repeat(2), "f4")
        self.node(
            "Gemm",
            self.node("Concat", *means, axis=1),
            projection,
            self.constant(backbone.offset.detach(), "f4"),
            transB=1,
        )
        self._nodes[-1].output[0] = "features"
        image, features = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, *sides))]
            for name, sides in (("image", self._samples.shape[1:]), ("features", backbone.offset.shape))
        )
        graph = helper.make_graph(self._nodes, "backbone", image, features, self._constants)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION
        )
        return bytes(model.SerializeToString())
