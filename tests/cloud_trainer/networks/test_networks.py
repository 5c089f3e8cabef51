import pytest
import torch
from safetensors.torch import save_file

from cloud_trainer.networks import DenseNet
from cloud_trainer.networks.backbone import pool
from cloud_trainer.networks.weights import load_weights, published_weights
from edge_agent.errors import DiascreenError


def test_densenet_121_has_the_published_size():
    trunk = DenseNet([6, 12, 24, 16])
    assert trunk.channels == 1024
    assert sum(p.numel() for p in trunk.parameters()) + 1025 * 1000 == 7_978_856  # with ImageNet's classifier


def test_a_shorter_densenet_computes_what_the_deeper_ones_first_layers_do(tmp_path):
    deep, short = DenseNet([2, 4, 2]).eval(), DenseNet([2, 3]).eval()
    for parameter in deep.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    save_file({f"features.{name}": t for name, t in deep.state_dict().items()}, tmp_path / "w.safetensors")
    load_weights(short, published_weights(str(tmp_path / "w.safetensors")))
    image = torch.randn(1, 3, 64, 64)
    expected = deep.transition2[:2](torch.nn.Sequential(*list(deep)[:7])(image))
    torch.testing.assert_close(short(image), expected[:, : short.channels])


def test_weights_of_another_shape_are_refused():
    with pytest.raises(DiascreenError, match="do not fit"):
        load_weights(DenseNet([3, 2]), DenseNet([2, 2]).state_dict())


def test_a_file_that_is_not_safetensors_is_refused(tmp_path):
    (tmp_path / "w.safetensors").write_bytes(b"\x80\x04 a pickle")
    with pytest.raises(DiascreenError, match="cannot be read"):
        published_weights(str(tmp_path / "w.safetensors"))


def test_pooling_keeps_the_mean_and_the_peaks():
    assert pool(torch.arange(16.0).reshape(1, 1, 4, 4)).tolist() == [[7.5, 11.5]]
