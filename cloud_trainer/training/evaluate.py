"""Judging a bundle exactly as a device runs it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

from cloud_trainer.data.labels import Example, require_none
from cloud_trainer.data.splits import require_both_sides, seen_by, unseen
from cloud_trainer.heads import Head, Samples
from cloud_trainer.metrics import kappa, rates, specificity_at
from cloud_trainer.progress import track
from edge_agent.bundle import Bundle, Decision, Evaluation
from edge_agent.errors import DiascreenError
from edge_agent.result import Result
from edge_agent.screener import Screener


@dataclass(frozen=True)
class Screened:
    """Labelled scans and a bundle's results for them."""

    examples: Sequence[Example]
    results: Sequence[Result]
    samples: Samples
    """The scans that were graded."""

    @classmethod
    def by(cls, bundle: Bundle, examples: Sequence[Example]) -> "Screened":
        screener = Screener(bundle, "onnx")
        results = list(track(screener.screen_all(e.file for e in examples), "Screening", len(examples)))
        require_none([f"{r.file}: {r.reason}" for r in results if r.status == "rejected"])
        graded = [example for example, result in zip(examples, results, strict=True) if result.features]
        require_both_sides(graded, screener.task.classes, "scoring, after the quality gate,")
        features = np.array([np.frombuffer(r.features, "<f2") for r in results if r.features], np.float64)
        labels, patients = np.array([e.label for e in graded]), np.array([e.patient for e in graded])
        return cls(
            examples,
            results,
            Samples(screener.task.classes, features, labels, patients, np.ones(len(graded))),
        )

    def figures(self, head: Head, decision: Decision) -> dict[str, float]:
        """How a head does on these scans. A refused scan counts as a referral; kappa leaves it out."""
        classes, graded = self.samples.classes, np.array([result.status == "ok" for result in self.results])
        probabilities = head.probabilities(self.samples.features)
        decided = classes.decide(probabilities, decision.threshold, decision.preferences)
        referable = classes.referable[[example.label for example in self.examples]]
        score, weight = np.ones(len(graded)), np.ones(len(graded))
        score[graded] = classes.score(probabilities)
        sensitivity, specificity = rates(score >= decision.threshold, referable, weight)
        return {
            "auc": float(roc_auc_score(referable, score)),
            "sensitivity": sensitivity,
            "specificity": specificity,
            "kappa": kappa(self.samples.labels, decided, self.samples.weights, classes.ordinal),
            "specificity_at_required": float(
                specificity_at(decision.required_sensitivity, score, referable, weight)
            ),
        }

    def evaluation(self, head: Head, decision: Decision) -> Evaluation:
        figures = self.figures(head, decision)
        return Evaluation(
            data=", ".join(sorted({example.source for example in self.examples})),
            scans=len(self.examples),
            patients=len({example.patient for example in self.examples}),
            refused=len(self.examples) - len(self.samples.labels),
            **{name: figures[name] for name in ("auc", "sensitivity", "specificity", "kappa")},
        )


def fair_test(bundle: Bundle, examples: Sequence[Example]) -> list[Example]:
    """The rows marked `test`, or all where none is, less the patients that the bundle has learnt from."""
    fair = unseen([e for e in examples if e.split == "test"] or examples, seen_by(bundle))
    if not fair:
        raise DiascreenError(
            "The model was trained or tuned on all of these patients. Evaluate it on others."
        )
    return fair
