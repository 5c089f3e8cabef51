"""From a torch backbone and a head to a bundle."""

import logging
import warnings
from collections.abc import Sequence

import numpy as np
import torch

from cloud_trainer.heads import Head
from cloud_trainer.heads.bundling import head_parts
from cloud_trainer.heads.graph import IR_VERSION, OPSET
from cloud_trainer.networks import Backbone
from edge_agent.bundle import BACKBONE, Bundle, Manifest
from edge_agent.runtime import Model
from edge_agent.runtime.model import require_agreement, tiled
from edge_agent.runtime.onnx import Floats


@torch.no_grad()
def export(backbone: Backbone, head: Head, manifest: Manifest, inputs: Sequence[Floats]) -> Bundle:
    """Raises `BundleError` unless ONNX Runtime agrees with torch, on the self-test and on `inputs`."""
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
    expected = head.probabilities(got.astype(np.float64)).astype(np.float32)
    require_agreement("exported head differs from the fitted one", model.probabilities(got), expected)
    return bundle


def _to_onnx(backbone: Backbone, example: Floats) -> bytes:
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
    return bytes(model.SerializeToString())
