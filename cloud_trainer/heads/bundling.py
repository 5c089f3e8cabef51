"""Taking a head out of a bundle, and putting another in."""

import io

import numpy as np

from cloud_trainer.heads.graph import from_onnx, to_onnx
from cloud_trainer.heads.head import Head
from edge_agent.bundle import HEAD, SELF_TEST, Bundle, Decision
from edge_agent.decision import Classes
from edge_agent.runtime.onnx import Floats

_TRIALS = 8


def head_of(bundle: Bundle, classes: Classes) -> Head:
    return from_onnx(bundle.parts[HEAD], classes)


def head_parts(head: Head, spread: list[float], tile: Floats, features: Floats) -> dict[str, bytes]:
    """The head's graph, and a self-test of both: `features` are the backbone's answer to `tile`."""
    trials = np.random.default_rng(0).normal(0, spread, (_TRIALS, len(spread))).astype(np.float16)
    answers = head.probabilities(trials.astype(np.float64))
    test = io.BytesIO()
    np.savez(test, tile=tile, features=features, head_features=trials, probabilities=answers)
    return {HEAD: to_onnx(head), SELF_TEST: test.getvalue()}


def with_head(bundle: Bundle, head: Head, decision: Decision) -> Bundle:
    """The same backbone under another head, and so not yet evaluated."""
    test = np.load(io.BytesIO(bundle.parts[SELF_TEST]), allow_pickle=False)
    parts = head_parts(head, bundle.manifest.feature_spread, test["tile"], test["features"])
    return bundle.replace(parts, decision=decision, evaluation=None)
