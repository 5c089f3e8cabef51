"""Tuning where patients are too few to set some aside: each is judged by a head fitted without them."""

from dataclasses import replace

import numpy as np

from cloud_trainer.heads.head import Head
from cloud_trainer.heads.linear import Linear
from cloud_trainer.heads.samples import Samples
from cloud_trainer.heads.tuning import tune
from cloud_trainer.metrics import Array
from edge_agent.bundle import Decision

_FOLDS = 10


def outputs_out_of_fold(kind: str, fitting: Samples, checking: Samples, seed: int) -> Array:
    fold = checking.folds(_FOLDS, np.random.default_rng(seed))
    outputs = np.zeros((len(fold), len(checking.classes.names) + 1))
    for left_out in (fold == number for number in np.unique(fold)):
        head = Head.fit(kind, fitting[~np.isin(fitting.patients, checking.patients[left_out])], seed)
        outputs[left_out] = head.outputs(checking.features[left_out])
    return outputs


def tune_on_outputs(
    head: Head, outputs: Array, checking: Samples, sensitivity: float, seed: int
) -> tuple[Head, Decision]:
    """Tune a layer that passes `outputs` on unchanged, then fold it into the head."""
    same = np.eye(outputs.shape[1])
    layer = Head(head.classes, Linear(), same, 0 * same, np.zeros(len(same)))
    layer, decision = tune(layer, replace(checking, features=outputs), sensitivity, seed)
    mixing = layer.weights + layer.shortcut
    weights, shortcut, bias = (part @ mixing for part in (head.weights, head.shortcut, head.bias))
    return replace(head, weights=weights, shortcut=shortcut, bias=bias + layer.bias), decision
