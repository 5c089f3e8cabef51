"""The graph that TensorRT is given. A strongly typed build takes its precision from the graph."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

_TRUNK = {
    *("Conv", "ConvTranspose", "BatchNormalization", "MaxPool", "AveragePool"),
    *("Relu", "Elu", "Sigmoid", "Concat", "Add", "Mul"),
}
_POOLING = {"Reshape", "Flatten", "TopK", "ReduceSum", "ReduceMean", "GlobalAveragePool", "Softmax"}


def derive(graph: bytes, precision: str) -> bytes:
    """`graph` for one item at a time, in "fp32" or "fp16". Its input and outputs stay FP32."""
    model = _fold(graph)
    if precision == "fp16":
        _halve(model.graph)
    return bytes(model.SerializeToString())


def _fold(graph: bytes) -> onnx.ModelProto:
    """The exporter computes biases, shapes and axes in the graph, where TensorRT wants initializers."""
    options = onnxruntime.SessionOptions()
    # Higher levels bring in operators that only ONNX Runtime has.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    if batch := onnx.load_from_string(graph).graph.input[0].type.tensor_type.shape.dim[0].dim_param:
        options.add_free_dimension_override_by_name(batch, 1)
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        model = onnx.load(options.optimized_model_filepath)
    standard = [opset for opset in model.opset_import if not opset.domain]
    model.ClearField("opset_import")
    model.opset_import.extend(standard)
    model.graph.ClearField("value_info")
    return model


def _halve(graph: onnx.GraphProto) -> None:
    """Put the trunk in FP16. Sums over the whole map could overflow, so all from the pooling on stays."""
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    single = {graph.input[0].name} | {name for name, value in weights.items() if value.dtype == np.float32}
    halved: set[str] = set()
    pooled: set[str] = set()
    nodes = []

    def half_of(name: str) -> str:
        if name in weights:
            weights[f"{name}.fp16"] = weights[name].astype(np.float16)
        elif name not in halved:
            nodes.append(helper.make_node("Cast", [name], [f"{name}.fp16"], to=TensorProto.FLOAT16))
            halved.add(name)
        return f"{name}.fp16"

    def restore(name: str) -> None:
        if name in halved and name not in single:
            nodes.append(helper.make_node("Cast", [f"{name}.fp16"], [name], to=TensorProto.FLOAT))
            single.add(name)

    for node in graph.node:
        if node.op_type in _POOLING or pooled.intersection(node.input):
            pooled.update(node.output)
        if node.op_type in _TRUNK and node.output[0] not in pooled:
            if node.op_type == "BatchNormalization":
                _absorb_statistics(node, weights)
            node.input[:] = [name and half_of(name) for name in node.input]
            halved.update(node.output)
            node.output[:] = [f"{name}.fp16" for name in node.output]
        else:
            for name in node.input:
                restore(name)
            single.update(node.output)
        nodes.append(node)
    for output in graph.output:
        restore(output.name)

    used = {name for node in nodes for name in node.input}
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.ClearField("initializer")
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in weights.items() if name in used)


def _absorb_statistics(node: onnx.NodeProto, weights: dict[str, np.typing.NDArray[np.float32]]) -> None:
    """A variance may lie outside FP16's range where the scale that it leads to does not."""
    scale, bias, mean, variance = (weights[name] for name in node.input[1:])
    epsilon = next((attribute.f for attribute in node.attribute if attribute.name == "epsilon"), 1e-5)
    scale = scale / np.sqrt(variance + epsilon)
    absorbed = (scale * np.sqrt(1 + epsilon), bias - mean * scale, np.zeros_like(mean), np.ones_like(mean))
    node.input[1:] = [f"{node.output[0]}.{part}" for part in ("scale", "bias", "mean", "variance")]
    weights.update(zip(node.input[1:], absorbed, strict=True))
