import numpy as np
import pytest
import torch
from torch import nn

from cloud_trainer.networks import TRUNKS
from cloud_trainer.networks.infor import GaussianGain, HanmanAnirbanGain, InforLayer, InforPool
from cloud_trainer.networks.iscnn import DESIGNS, Design, digit_network, isnn
from edge_agent.runtime.onnx import OnnxGraph


@pytest.mark.parametrize(
    ("name", "first", "pool"),
    [
        ("cnn", nn.Conv2d, nn.MaxPool2d),
        ("cnn-average", nn.Conv2d, nn.AvgPool2d),
        ("iscnn-1", nn.Conv2d, InforPool),
        ("iscnn-2", InforLayer, nn.MaxPool2d),
        ("iscnn-3", InforLayer, InforPool),
    ],
)
def test_each_network_has_the_papers_layers(name, first, pool):
    for network in (TRUNKS[name]([1, 1]), digit_network(DESIGNS[name])):
        assert isinstance(network[0], first)
        assert [type(x) for x in network if type(x).__name__.endswith(("Pool", "Pool2d"))] == [pool, pool]


def test_the_designs_start_from_the_same_weights():
    def weights(design):
        torch.manual_seed(0)
        return nn.utils.parameters_to_vector(digit_network(design).parameters())

    assert all(torch.equal(weights(design), weights(DESIGNS["cnn"])) for design in DESIGNS.values())


def test_an_isnn_and_its_baseline_match_values_worked_by_hand():
    networks = [isnn([2, 1, 1]), isnn([2, 1, 1], gain=None)]
    for parameter in nn.ModuleList(networks).parameters():
        nn.init.ones_(parameter)
    # The hidden value is swish(1) + swish(−1) + 1 = 1.4621, and swish of that is 1.1870.
    assert [n(torch.tensor([[1.0, -1]])).item() for n in networks] == pytest.approx([2.1870, 2], abs=1e-4)


class Abreast(nn.ModuleList):
    """One export for all the networks takes a fraction of the time of one for each."""

    def forward(self, image):
        return torch.cat([network(image) for network in self])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_every_network_and_gain_runs_on_the_edge_as_in_torch():
    torch.manual_seed(0)
    other_gains = Design(
        lambda: InforPool(GaussianGain()), lambda: InforLayer(HanmanAnirbanGain(0.1, 0.2, 1, -0.5, 1.5))
    )
    networks = Abreast(
        [
            *map(digit_network, [*DESIGNS.values(), other_gains]),
            isnn([784, 16, 10]),
            isnn([784, 16, 10], None),
        ]
    ).eval()
    noisy, blank = torch.randn(1, 1, 28, 28), torch.zeros(1, 1, 28, 28)
    program = torch.onnx.export(networks, (noisy,), output_names=["scores"], dynamo=True, verbose=False)
    graph = OnnxGraph(program.model_proto.SerializeToString())
    for image in (noisy, blank):
        np.testing.assert_allclose(graph.run(image.numpy(), "scores"), networks(image).detach(), atol=1e-5)
