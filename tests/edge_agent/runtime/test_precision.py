# ruff: noqa: E402
from tests.commands import needs_cloud

needs_cloud()

import numpy as np
import onnx
import pytest
import torch

from cloud_trainer.networks import TRUNKS, Backbone
from cloud_trainer.training.export import _to_onnx
from edge_agent.runtime.model import ROUNDED_TOLERANCE, TOLERANCE, require_agreement
from edge_agent.runtime.onnx import OnnxGraph
from edge_agent.runtime.tensorrt.precision import derive

# Checked against docs/operators.md of onnx-tensorrt for TensorRT 10.15. Check any that you add.
SUPPORTED = {
    *("Abs", "Add", "AveragePool", "BatchNormalization", "Cast", "Concat", "Conv", "ConvTranspose", "Div"),
    *(
        "Elu",
        "Exp",
        "GlobalAveragePool",
        "GreaterOrEqual",
        "MaxPool",
        "Mul",
        "Neg",
        "ReduceMax",
        "ReduceMean",
    ),
    *("ReduceSum", "Relu", "Reshape", "ScatterElements", "Sigmoid", "Slice", "Softmax", "Sub", "TopK"),
}
WEIGHTED = {"BatchNormalization", "Conv", "ConvTranspose", "ReduceMax", "ReduceSum", "Slice", "TopK"}
IMAGE = np.random.default_rng(0).normal(0, 0.5, (1, 3, 64, 64)).astype(np.float32)


@pytest.fixture(scope="module", params=TRUNKS)
def graph(request):
    torch.manual_seed(0)
    trunk = TRUNKS[request.param]([1, 1])
    return _to_onnx(Backbone(trunk, torch.randn(16, 2 * trunk.channels), torch.zeros(16)).eval(), IMAGE)


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_tensorrt_supports_every_operator_as_it_is_used(graph, precision):
    model = onnx.load_from_string(derive(graph, precision))
    onnx.checker.check_model(model, full_check=True)
    constants = {tensor.name for tensor in model.graph.initializer}

    assert {node.op_type for node in model.graph.node} <= SUPPORTED
    assert all(constants.issuperset(node.input[1:]) for node in model.graph.node if node.op_type in WEIGHTED)
    assert [(opset.domain, 9 <= opset.version <= 20) for opset in model.opset_import] == [("", True)]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", ROUNDED_TOLERANCE), ("fp32", TOLERANCE)])
def test_a_derived_graph_gives_the_same_features(graph, precision, tolerance):
    got, expected = (OnnxGraph(each).run(IMAGE, "features") for each in (derive(graph, precision), graph))
    require_agreement("derived graph differs", got, expected, tolerance)
    assert got.dtype == np.float32


def test_the_trunk_is_fp16_and_the_sums_are_not(graph):
    typed = onnx.shape_inference.infer_shapes(onnx.load_from_string(derive(graph, "fp16"))).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*typed.value_info, *typed.output)}

    def types_of(operator):
        return [types[node.output[0]] for node in typed.node if node.op_type == operator]

    *trunk, projection = types_of("Conv")
    assert set(trunk) == {onnx.TensorProto.FLOAT16}
    assert {projection, *types_of("ReduceSum")} == {onnx.TensorProto.FLOAT}
