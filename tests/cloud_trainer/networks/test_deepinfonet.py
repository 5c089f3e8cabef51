import numpy as np
import pytest
import torch

from cloud_trainer.infosets.deep import KINDS, deep_features
from cloud_trainer.networks import Backbone
from cloud_trainer.networks.deepinfonet import DeepInfoNet
from cloud_trainer.training.export import _to_onnx
from edge_agent.runtime.onnx import OnnxGraph

IMAGE = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def test_a_block_is_two_normalised_convolutions_and_a_max_pool():
    network = DeepInfoNet([2, 2, 2])
    layers = ["Conv2d", "BatchNorm2d", "ReLU", "Conv2d", "BatchNorm2d", "MaxPool2d"]
    assert [type(layer).__name__ for layer in network[0]] == layers
    assert [tuple(stack.shape[1:]) for stack in network.stacks(IMAGE, 2)] == [
        (17, 2, 2),
        (33, 2, 2),
        (65, 2, 2),
    ]
    assert network(IMAGE).shape == (2, network.channels, 4, 4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_network_gives_the_librarys_features_and_has_slopes_where_it_saturates(kind):
    network = DeepInfoNet([2, 2], kind, width=4).eval()
    expected = [deep_features(s.detach().numpy(), kind, average="cells") for s in network.stacks(IMAGE)]
    np.testing.assert_allclose(network(IMAGE).mean((2, 3)).detach(), np.hstack(expected), atol=1e-5)
    network(1e4 * IMAGE).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize("kind", KINDS[1:])  # the first is in the registry, whose every trunk is exported
def test_the_other_kinds_run_on_a_devices_runtime(kind):
    network = DeepInfoNet([1, 1], kind, width=4)
    backbone = Backbone(network, torch.randn(4, 2 * network.channels), torch.zeros(4)).eval()
    got = OnnxGraph(_to_onnx(backbone, IMAGE[:1].numpy())).run(IMAGE[:1].numpy(), "features")
    np.testing.assert_allclose(got, backbone(IMAGE[:1])[0].detach(), atol=1e-4)
