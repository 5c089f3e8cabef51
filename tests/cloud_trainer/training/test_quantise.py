import numpy as np
import pytest
import torch

from cloud_trainer.data.labels import read_labels
from cloud_trainer.networks import TRUNKS, Backbone, DenseNet
from cloud_trainer.networks.integers import has_integer_form, integer_graph
from cloud_trainer.networks.weights import bundle_weights, load_weights
from cloud_trainer.training.quantise import with_integers
from cloud_trainer.training.tune import tune_bundle
from edge_agent import Screener
from edge_agent.bundle import BACKBONE_INT8, SELF_TEST_INT8, Bundle
from edge_agent.decision import RETINOPATHY
from edge_agent.runtime.onnx import OnnxGraph

CPU = torch.cpu.get_capabilities()
pytestmark = pytest.mark.skipif(
    bool(CPU.get("avx2")) and not (CPU.get("avx512_vnni") or CPU.get("avx_vnni")),
    reason="sums of INT8 saturate on x86 without VNNI",
)


def test_channels_of_very_different_sizes_keep_their_precision():
    torch.manual_seed(0)
    trunk, images = DenseNet([2, 2]), torch.randn(12, 3, 64, 64)
    with torch.no_grad():
        for name, weights in trunk.named_parameters():
            if name.endswith("conv2.weight"):
                weights *= 10 ** (4 * torch.rand(len(weights), 1, 1, 1) - 2)
        torch.optim.swa_utils.update_bn([images], trunk)
        backbone = Backbone(trunk, torch.randn(8, 2 * trunk.channels), torch.randn(8)).eval()
        exact = backbone(images)[0].numpy()
    graph = OnnxGraph(integer_graph(backbone, images))
    rounded = np.vstack([graph.run(image[None].numpy(), "features") for image in images])
    assert np.abs(rounded - exact).max() < 0.02 * np.abs(exact).max()


@pytest.mark.parametrize("name", TRUNKS)
def test_only_a_plain_densenet_has_an_integer_form(name):
    backbone = Backbone(TRUNKS[name]([1, 1]), torch.ones(1, 1), torch.ones(1))
    assert has_integer_form(backbone) == (name == "densenet")


@pytest.fixture(scope="module")
def quantised(bundle_file, clinic):
    """Offers the tiny bundle an INT8 graph whose features are `factor` times what they should be."""
    screener, examples = Screener(bundle_file), read_labels([clinic], RETINOPATHY)
    images = np.array([screener.task.prepare(example.file.read_bytes()).tensor for example in examples])
    trunk, weights = DenseNet([1, 1]), bundle_weights(screener.bundle)
    load_weights(trunk, weights)

    def offer(factor, bundle=screener.bundle, shift=0):
        offset = factor * weights["offset"] + shift
        backbone = Backbone(trunk, factor * weights["projection"][..., 0, 0], offset)
        return with_integers(bundle, integer_graph(backbone, torch.from_numpy(images)), examples)

    return offer


def test_int8_serves_under_the_same_backbone_id_and_fp32_draws_the_heatmap(
    quantised, bundle_file, photo_files
):
    fast, exact = (Screener(quantised(1), runtime) for runtime in ("auto", "onnx-fp32"))
    rounded, plain = (screener.screen(photo_files[3]) for screener in (fast, exact))
    assert (rounded.runtime, plain.runtime) == ("onnxruntime-cpu-int8", "onnxruntime-cpu-fp32")
    assert (rounded.referable, rounded.backbone_id) == (plain.referable, Bundle.open(bundle_file).backbone_id)
    assert fast.heatmap(photo_files[3]).startswith(b"\x89PNG")


def test_int8_that_changes_referrals_is_left_out(quantised):
    assert BACKBONE_INT8 not in quantised(-1).parts


def test_int8_that_fails_the_gate_is_left_out_and_training_goes_on(quantised, bundle_file, caplog):
    bundle = Bundle.open(bundle_file)
    gate = {"likeness": [1.0] * len(bundle.manifest.feature_spread), "least_likeness": -1e3}
    gated = bundle.replace(check=bundle.manifest.check | gate)
    caplog.set_level("INFO")
    assert quantised(1, gated, shift=-1e3) is gated
    assert "cannot be judged" in caplog.text


def test_tuning_keeps_int8(quantised, clinic, photo_files):
    tuned = tune_bundle(quantised(1), read_labels([clinic], RETINOPATHY), 0.95, 0).bundle
    assert Screener(tuned).screen(photo_files[0]).runtime == "onnxruntime-cpu-int8"
    assert Screener(tuned, "onnx-fp32").screen(photo_files[0]).status == "ok"


def test_a_processor_that_computes_int8_otherwise_runs_fp32(quantised, photo_files):
    bundle = quantised(1)
    elsewhere = bundle.replace(
        {SELF_TEST_INT8: (np.frombuffer(bundle.parts[SELF_TEST_INT8], "<f4") * 1.005).tobytes()}
    )
    assert Screener(elsewhere).screen(photo_files[0]).runtime == "onnxruntime-cpu-fp32"
