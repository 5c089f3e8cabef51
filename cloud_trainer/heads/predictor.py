"""The EB-OLM paper's heart predictor: each value becomes its information value (Eq. 39–42)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cloud_trainer.heads.samples import Samples
from cloud_trainer.infosets.transforms import gaussian, hanman_tsallis, renyi_sigmoid
from cloud_trainer.metrics import Array


@dataclass(frozen=True)
class Predictor:
    """A feature that is a yes or a no takes Eq. 39, and any other Eq. 42.

    Eq. 42 alone makes a value far below the mean look like one far above it, so here it keeps its sign.
    """

    mean: Array
    spread: Array
    top: Array
    span: Array
    step: Array
    """Eq. 39's change from no to yes, per unit of the feature; 0 for a measured one."""
    measured: Array

    GRAPH: ClassVar[str] = """
        one = Constant<value_float = 1.0>()
        half = Constant<value_float = 0.5>()
        offsets = Sub(features, mean)
        deviations = Div(offsets, spread)
        squares = Mul(deviations, deviations)
        halved = Mul(squares, half)
        exponents = Neg(halved)
        membership = Exp(exponents)
        complement = Sub(one, membership)
        below_top = Sub(top, features)
        remainder = Div(below_top, span)
        gain = Exp(remainder)
        entropy = Mul(complement, gain)
        squashed = Sigmoid(entropy)
        excess = Sub(squashed, half)
        side = Sign(offsets)
        signed = Mul(excess, side)
        possibilistic = Mul(signed, measured)
        probabilistic = Mul(offsets, step)
        hidden = Add(possibilistic, probabilistic)
    """

    def activate(self, features: Array) -> Array:
        offsets = features - self.mean
        scaled = 1 - (self.top - features) / self.span
        excess = renyi_sigmoid(scaled, gaussian(features, self.mean, self.spread)) - 0.5
        hidden: Array = np.sign(offsets) * excess * self.measured + offsets * self.step
        return hidden

    @classmethod
    def fit(cls, samples: Samples, rng: np.random.Generator) -> "Predictor":
        features = samples.features
        top, span = features.max(axis=0), np.maximum(np.ptp(features, axis=0), 1)
        yes = features > top - span / 2
        # Beside its two values, a yes or no has only the estimates of those that are missing.
        commonest = [np.sort(np.unique(column, return_counts=True)[1])[-2:].sum() for column in features.T]
        measured = np.array(commonest) < 0.9 * len(features)
        transform = hanman_tsallis(np.array([yes.mean(axis=0), 1 - yes.mean(axis=0)]))
        step = ~measured * (transform[0] - transform[1]) / span
        return cls(
            features.mean(axis=0), features.std(axis=0) + 1e-6, top, span, step, measured.astype(np.float64)
        )
