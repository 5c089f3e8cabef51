"""The Hanman head's hidden layer: a scan's divergence from each support vector (EB-OLM, Eq. 26)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cloud_trainer.heads.samples import Samples
from cloud_trainer.infosets.classifier import HanmanClassifier
from cloud_trainer.infosets.divergence import working_gaps
from cloud_trainer.metrics import Array

_SUPPORTS_A_CLASS = 12


@dataclass(frozen=True)
class Hanman:
    """The head's output layer takes the place of Eq. 27's infimum, and of β, and gives probabilities."""

    scale: Array
    shift: Array
    supports: Array
    spread: Array
    emphasis: Array

    GRAPH: ClassVar[str] = """
        second = Constant<value_ints = [1]>()
        last = Constant<value_ints = [2]>()
        minus_half = Constant<value_float = -0.5>()
        scaled = Mul(features, scale)
        values = Add(scaled, shift)
        rows = Unsqueeze(values, second)
        offsets = Sub(rows, supports)
        deviations = Div(offsets, spread)
        squares = Mul(deviations, deviations)
        exponents = Mul(squares, minus_half)
        membership = Exp(exponents)
        information = Mul(rows, membership)
        less_information = Neg(information)
        gains = Exp(less_information)
        less_supports = Neg(supports)
        support_gains = Exp(less_supports)
        differences = Sub(support_gains, gains)
        gaps = Abs(differences)
        terms = Mul(gaps, emphasis)
        hidden = ReduceSum<keepdims = 0>(terms, last)
    """

    def activate(self, features: Array) -> Array:
        values = features * self.scale + self.shift
        terms = zip(self.supports, self.emphasis, strict=True)
        return np.column_stack([working_gaps(each, self.spread, values) @ weight for each, weight in terms])

    @classmethod
    def fit(cls, samples: Samples, rng: np.random.Generator) -> "Hanman":
        fitted = HanmanClassifier(supports=_SUPPORTS_A_CLASS, random_state=int(rng.integers(2**31)))
        scaler = fitted.fit(samples.features, samples.labels).scaler_
        return cls(
            scaler.scale_, scaler.min_, fitted.supports_, fitted.spread_, fitted.emphasis(fitted.beta_)
        )
