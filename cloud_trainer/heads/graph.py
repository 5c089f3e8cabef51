"""A head as ONNX, and back again: a bundle's `head.onnx` is all that tuning needs."""

import numpy as np
import onnx

from cloud_trainer.heads.head import BARRED, BASES, Head
from edge_agent.decision import Classes

OPSET = 18
IR_VERSION = 9

_OUTPUT_LAYER = """
    direct = Gemm(features, shortcut, bias)
    outputs = Gemm(hidden, weights, direct)
    log_odds, scores = Split<axis = 1>(outputs, split)
    odds_against = Neg(log_odds)
    referable = Sigmoid(log_odds)
    routine = Sigmoid(odds_against)
    referable_scores = Add(scores, only_referable)
    routine_scores = Add(scores, only_routine)
    referable_shares = Softmax(referable_scores)
    routine_shares = Softmax(routine_scores)
    above = Mul(referable, referable_shares)
    below = Mul(routine, routine_shares)
    probabilities = Add(above, below)
"""


def to_onnx(head: Head) -> bytes:
    kind = next(name for name, basis in BASES.items() if type(head.basis) is basis)
    referable = head.classes.referable
    model = onnx.parser.parse_model(f"""
        <ir_version: {IR_VERSION}, opset_import: ["" : {OPSET}]>
        head (float[batch, {len(head.shortcut)}] features)
        => (float[batch, {len(referable)}] probabilities, float[batch, 1] log_odds)
        <int64[2] split = {{1, {len(referable)}}}>
        {{ {head.basis.GRAPH} {_OUTPUT_LAYER} }}
    """)
    model.graph.name = kind
    arrays = vars(head.basis) | {"weights": head.weights, "shortcut": head.shortcut, "bias": head.bias}
    arrays |= {"only_referable": BARRED * ~referable, "only_routine": BARRED * referable}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(a.astype(np.float32), n) for n, a in arrays.items()
    )
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())


def from_onnx(content: bytes, classes: Classes) -> Head:
    graph = onnx.load_from_string(content).graph
    arrays = {
        tensor.name: onnx.numpy_helper.to_array(tensor).astype(np.float64) for tensor in graph.initializer
    }
    weights, shortcut, bias = (arrays.pop(name) for name in ("weights", "shortcut", "bias"))
    for constant in ("split", "only_referable", "only_routine"):
        del arrays[constant]
    return Head(classes, BASES[graph.name](**arrays), weights, shortcut, bias)
