"""Giving a bundle an INT8 backbone, if that costs no accuracy."""

import logging
from collections.abc import Sequence

import numpy as np

from cloud_trainer.data.labels import Example
from cloud_trainer.training.answers import Answers
from cloud_trainer.training.evaluate import Screened
from edge_agent.bundle import BACKBONE_INT8, SELF_TEST_INT8, Bundle
from edge_agent.errors import DiascreenError
from edge_agent.runtime.model import self_test_of, tiled
from edge_agent.runtime.onnx import OnnxGraph

log = logging.getLogger(__name__)

LEAST_SCANS = 100
"""Fewer cannot show that 98% of decisions stand."""
_MOST_SCANS = 1000


def with_integers(bundle: Bundle, graph: bytes, examples: Sequence[Example]) -> Bundle:
    """`examples` have trained nothing. If `graph` answers them worse, the bundle stays as it is."""
    loaded = OnnxGraph(graph)
    answer = loaded.run(tiled(self_test_of(bundle)["tile"], loaded.input_shape), "features")
    faster = bundle.replace({BACKBONE_INT8: graph, SELF_TEST_INT8: answer.astype("<f4").tobytes()})
    some = [examples[n] for n in np.random.default_rng(0).permutation(len(examples))[:_MOST_SCANS]]
    try:
        exact, rounded = (Screened.by(each, some).answers for each in (bundle, faster))
    except DiascreenError as error:  # where sums saturate, the gate may take no photo for a retina
        log.info("INT8 is left out, since it cannot be judged. %s", error)
        return bundle
    cost = cost_of(rounded, exact)
    # One scan more or less is no evidence, however few are referable.
    allowed = max(0.01, 1.001 / exact.referable.sum())
    kept = cost["auc"] <= 0.005 and cost["sensitivity"] <= allowed and cost["decisions"] <= 0.02
    log.info(
        "INT8 is %s. It loses %.4f of AUC and %.3f of sensitivity, and changes %.3f of the referrals.",
        *("kept" if kept else "left out", *cost.values()),
    )
    return faster if kept else bundle


def cost_of(faster: Answers, exact: Answers) -> dict[str, float]:
    before, after = exact.figures(), faster.figures()
    changed = float(np.mean(faster.referred != exact.referred))
    return {name: before[name] - after[name] for name in ("auc", "sensitivity")} | {"decisions": changed}
