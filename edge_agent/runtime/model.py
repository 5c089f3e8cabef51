"""A bundle's backbone and head, loaded and proven by the bundle's self-test."""

import io
from functools import partial
from pathlib import Path

import numpy as np

from edge_agent.bundle import HEAD, SELF_TEST, SELF_TEST_INT8, Bundle
from edge_agent.errors import BundleError, DiascreenError
from edge_agent.runtime.backbone import RUNTIMES, open_backbone
from edge_agent.runtime.graph import Floats, Graph
from edge_agent.runtime.onnx import OnnxGraph

TOLERANCE = 1e-3
ROUNDED_TOLERANCE = 2e-2
"""docs/runtimes.md has the measurements behind them."""


class Model:
    def __init__(self, bundle: Bundle, runtime: str = "auto", cache: Path | None = None) -> None:
        """`cache` is the folder for TensorRT engines; by default, ~/.cache/diascreen/engines."""
        if runtime not in RUNTIMES:
            raise DiascreenError(f"There is no runtime {runtime!r}. Choose from: {', '.join(RUNTIMES)}.")
        try:
            test = self_test_of(bundle)
            self._head = OnnxGraph(bundle.parts[HEAD], threads=1)
            probabilities = self.probabilities(test["head_features"].astype(np.float32))
            require_agreement("head fails its self-test", probabilities, test["probabilities"])
            self._backbone: Graph = self._head  # with no backbone, the head's runtime is the model's
            if test["tile"].size:
                self._backbone = open_backbone(bundle, runtime, cache, partial(prove, test))
        except DiascreenError:
            raise
        except Exception as error:  # whatever stops the self-test, the model must not serve
            raise BundleError(f"The model's self-test could not run: {error!r}") from error

    @property
    def runtime(self) -> str:
        return self._backbone.name

    def embed(self, prepared: Floats) -> Floats:
        """One scan's features, rounded to float16: the head sees exactly what the hub will tune it on."""
        return as_sent(self._backbone.run(prepared[None], "features")[0])

    def feature_map(self, prepared: Floats) -> Floats:
        cells: Floats = self._backbone.run(prepared[None], "feature_map")[0]
        return cells

    def probabilities(self, features: Floats) -> Floats:
        """Each class's probability, for each row of features."""
        return self._head.run(features, "probabilities")

    def evidence(self, prepared: Floats) -> Floats:
        """How much each cell of the backbone's last map raises the log-odds of referral, to first order."""
        step = 0.01
        features = self.embed(prepared)
        steps = step * np.eye(len(features), dtype=np.float32)
        slope = self._head.run(features + steps, "log_odds") - self._head.run(features - steps, "log_odds")
        return np.tensordot(slope[:, 0] / (2 * step), self.feature_map(prepared), axes=1)


def self_test_of(bundle: Bundle) -> dict[str, Floats]:
    test = dict(np.load(io.BytesIO(bundle.parts[SELF_TEST]), allow_pickle=False))
    return test | {"int8": np.frombuffer(bundle.parts.get(SELF_TEST_INT8, b""), "<f4")[None]}


def prove(test: dict[str, Floats], backbone: Graph) -> None:
    """Raises `BundleError` unless the backbone passes the self-test."""
    features = backbone.run(tiled(test["tile"], backbone.input_shape), "features")
    expected = test["int8" if backbone.name.endswith("int8") else "features"]
    # Sums of integers are exact. Where they saturate, this input shows it far less than a photo does.
    tolerance = ROUNDED_TOLERANCE if backbone.name.endswith("fp16") else TOLERANCE
    require_agreement("backbone fails its self-test", features, expected, tolerance)


def as_sent(features: Floats) -> Floats:
    return features.astype(np.float16).astype(np.float32)


def tiled(tile: Floats, shape: tuple[int, ...]) -> Floats:
    """The self-test's input. A bundle stores only a tile of it, so that a head's release stays small."""
    missing = [(0, max(whole - part, 0)) for whole, part in zip(shape, tile.shape, strict=True)]
    return np.pad(tile, missing, mode="symmetric")[(None, *map(slice, shape))].astype(np.float32)


def require_agreement(failure: str, got: Floats, expected: Floats, tolerance: float = TOLERANCE) -> None:
    error = np.abs(got - expected).max() / np.abs(expected).max() if got.shape == expected.shape else np.inf
    if not error <= tolerance:  # also true of NaN
        raise BundleError(f"The model's {failure}: off by {error:.2g}, where {tolerance:g} is allowed.")
