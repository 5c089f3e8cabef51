"""A model's answers beside the truth, and the figures that follow from them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from cloud_trainer.metrics import (
    Array,
    Flags,
    Labels,
    calibration_error,
    kappa,
    rates,
    resampled,
    specificity_at,
)
from edge_agent.decision import Classes

REFUSED = -1

_DRAWS = 1000


@dataclass(frozen=True)
class Answers:
    """A refused scan counts as a referral with a score of 1. Kappa and calibration leave it out."""

    classes: Classes
    required_sensitivity: float
    patients: NDArray[np.str_]
    truth: Labels
    decided: Labels
    """The class, or `REFUSED`."""
    score: Array

    @property
    def referable(self) -> Flags:
        return self.classes.referable[self.truth]

    @property
    def graded(self) -> Flags:
        graded: Flags = self.decided != REFUSED
        return graded

    @property
    def referred(self) -> Flags:
        return ~self.graded | self.classes.referable[self.decided]

    def figures(self, weight: Array | None = None) -> dict[str, float]:
        weight = np.ones(len(self.truth)) if weight is None else weight
        score, referable, graded = self.score, self.referable, self.graded
        sensitivity, specificity = rates(self.referred, referable, weight)
        figures = {
            "auc": float(roc_auc_score(referable, score, sample_weight=weight)),
            "sensitivity": sensitivity,
            "specificity": specificity,
            "specificity_at_required": float(
                specificity_at(self.required_sensitivity, score, referable, weight)
            ),
        }
        if weight[graded].any():
            figures["kappa"] = kappa(
                self.truth[graded], self.decided[graded], weight[graded], self.classes.ordinal
            )
            figures["calibration_error"] = calibration_error(score[graded], referable[graded], weight[graded])
        return figures

    def intervals(self) -> dict[str, list[float]]:
        """A 95% interval for each figure, from a bootstrap by patient."""
        draws = [self.figures(weight) for weight in resampled(self.patients, self.referable, _DRAWS)]
        intervals = {
            name: np.percentile([draw[name] for draw in draws if name in draw], [2.5, 97.5]).tolist()
            for name in self.figures()
        }
        # With no mistake to draw, a bootstrap claims certainty. Clopper and Pearson's bound stands in.
        ill, well = (len(np.unique(self.patients[side])) for side in (self.referable, ~self.referable))
        counts = {"auc": min(ill, well), "sensitivity": ill, "specificity": well}
        for name, count in (counts | {"specificity_at_required": well}).items():
            if np.isclose(intervals[name][0], 1):
                intervals[name][0] = 0.025 ** (1 / count)
        return intervals

    def by_visit(self) -> "Answers":
        """One answer for each patient, whose scans are taken as one visit: the worst finding decides."""
        names, visit = np.unique(self.patients, return_inverse=True)
        urgency = [
            ("routine", "refer", "urgent").index(outcome) for outcome in self.classes.outcomes.values()
        ]
        # A refusal, which indexes the last place, is worse than a routine class and better than the others.
        severity = np.append(np.array(urgency) + np.linspace(0, 0.1, len(urgency)), 0.5)

        def worst(values: NDArray[np.generic], by: Array) -> NDArray[np.generic]:
            return values[np.lexsort((by, visit))[np.cumsum(np.bincount(visit)) - 1]]

        truth, decided = (worst(x, severity[x]).astype(np.intp) for x in (self.truth, self.decided))
        # Calibration must not take a refusal's score of 1 for the model's own.
        own = self.score * self.graded
        score = np.where(decided == REFUSED, 1, worst(own, own)).astype(np.float64)
        return Answers(self.classes, self.required_sensitivity, names, truth, decided, score)
