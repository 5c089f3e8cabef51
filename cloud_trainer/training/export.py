"""From a torch backbone and a head to a bundle."""

import logging
import warnings
from collections.abc import Sequence

import numpy as np
import onnx
import torch
from torch import nn

from cloud_trainer.heads import Head
from cloud_trainer.heads.bundling import head_parts
from cloud_trainer.heads.graph import IR_VERSION, OPSET
from edge_agent.bundle import BACKBONE, Bundle, Manifest
from edge_agent.runtime import Model
from edge_agent.runtime.model import require_agreement, tiled
from edge_agent.runtime.onnx import Floats


@torch.no_grad()
def export(backbone: nn.Module | None, head: Head, manifest: Manifest, inputs: Sequence[Floats]) -> Bundle:
    """Raises `BundleError` unless ONNX Runtime agrees with torch, on the self-test and on `inputs`."""
    if backbone is None:
        nothing = np.zeros(0, np.float32)
        return Bundle.build(manifest, head_parts(head, manifest.feature_spread, nothing, nothing))
    backbone.eval().to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]

    def features(batch: Floats) -> Floats:
        answer: Floats = backbone(torch.from_numpy(batch))[0].numpy()
        return answer

    tile = np.random.default_rng(0).normal(0, 0.5, (len(inputs[0]), 24, 24)).astype(np.float32)
    parts = head_parts(head, manifest.feature_spread, tile, features(tiled(tile, inputs[0].shape)))
    bundle = Bundle.build(manifest, parts | {BACKBONE: _to_onnx(backbone, inputs[0][None])})
    model = Model(bundle, "onnx")
    got = np.array([model.embed(image) for image in inputs])
    require_agreement("export differs from torch", got, features(np.array(inputs)))
    return bundle


def _to_onnx(backbone: nn.Module, example: Floats) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns that torchvision is not installed
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # about torch's own internals
        # Unoptimised, the weights keep their names and values, so that training can go on from the bundle.
        # Each runtime folds the norms as it loads.
        program = torch.onnx.export(
            backbone,
            (torch.from_numpy(example),),
            input_names=["image"],
            output_names=["features", "feature_map"],
            opset_version=OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    model.ir_version = IR_VERSION
    # The exporter's notes hold stack traces, with this machine's paths.
    graph = model.graph
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    # ONNX Runtime folds no norm past a CastLike, and all that these graphs cast to is float32.
    for node in graph.node:
        if node.op_type == "CastLike":
            node.op_type = "Cast"
            node.attribute.append(onnx.helper.make_attribute("to", onnx.TensorProto.FLOAT))
            del node.input[1]
    return bytes(model.SerializeToString())
