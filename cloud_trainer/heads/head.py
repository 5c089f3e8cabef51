"""A head: a hidden layer, then the log-odds of referral and a score for each class on either side of it."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from cloud_trainer.heads.dense_rbf import DenseRadialBasis
from cloud_trainer.heads.hanman import Hanman
from cloud_trainer.heads.linear import Linear
from cloud_trainer.heads.predictor import Predictor
from cloud_trainer.heads.rbf import RadialBasis
from cloud_trainer.heads.samples import Samples
from cloud_trainer.metrics import Array, Labels
from edge_agent.decision import Classes

BARRED = -1e4
"""Added to a score, this leaves its class no probability."""

_UNSEEN = -20.0


class Basis(Protocol):
    """A hidden layer. It is a dataclass of arrays, which its ONNX graph reads by their names."""

    GRAPH: ClassVar[str]
    """ONNX text that makes `hidden` from `features`."""

    @classmethod
    def fit(cls, samples: Samples, rng: np.random.Generator) -> "Basis": ...

    def activate(self, features: Array) -> Array: ...


BASES: dict[str, type[Basis]] = {
    "rbf": RadialBasis,
    "linear": Linear,
    "dense-rbf": DenseRadialBasis,
    "predictor": Predictor,
    "hanman": Hanman,
}


@dataclass(frozen=True)
class Head:
    """Output 0 is the log-odds of referral; the rest share out each side's probability among its classes.

    So tuning the referral leaves the grading on either side of it as it was.
    """

    classes: Classes
    basis: Basis
    weights: Array
    shortcut: Array
    """From the features straight to the outputs. It is zero until tuning corrects the head through it."""
    bias: Array

    @classmethod
    def fit(cls, kind: str, samples: Samples, seed: int) -> "Head":
        basis = BASES[kind].fit(samples, np.random.default_rng(seed))
        hidden, classes = basis.activate(samples.features), samples.classes
        weights = np.zeros((hidden.shape[1] + 1, len(classes.names) + 1))
        weights[-1, 1:] = _UNSEEN
        weights[:, 0] = _regress(hidden, samples.referable.astype(np.intp), samples.weights) @ [-1, 1]
        for side in (samples.referable, ~samples.referable):
            labels = samples.labels[side]
            weights[:, 1 + np.unique(labels)] = _regress(hidden[side], labels, samples.weights[side])
        return cls(
            classes, basis, weights[:-1], np.zeros((samples.features.shape[1], weights.shape[1])), weights[-1]
        )

    def outputs(self, features: Array) -> Array:
        return self.basis.activate(features) @ self.weights + features @ self.shortcut + self.bias

    def probabilities(self, features: Array) -> Array:
        return to_probabilities(self.outputs(features), self.classes)


def to_probabilities(outputs: Array, classes: Classes) -> Array:
    log_odds, scores = outputs[:, :1], outputs[:, 1:]
    above = expit(log_odds) * softmax(scores + BARRED * ~classes.referable, axis=1)
    below = expit(-log_odds) * softmax(scores + BARRED * classes.referable, axis=1)
    probabilities: Array = above + below
    return probabilities


def _regress(hidden: Array, labels: Labels, weights: Array) -> Array:
    """Ridge logistic regression: a column of weights for each label present, its bias last."""
    if len(np.unique(labels)) == 1:
        return np.zeros((hidden.shape[1] + 1, 1))
    mean, scale = hidden.mean(axis=0), hidden.std(axis=0).max() + 1e-9
    fitted = LogisticRegression(solver="newton-cholesky").fit((hidden - mean) / scale, labels, weights)
    slopes = fitted.coef_.T / scale
    columns = np.vstack([slopes, fitted.intercept_ - mean @ slopes])
    return columns if columns.shape[1] > 1 else columns * [-0.5, 0.5]
