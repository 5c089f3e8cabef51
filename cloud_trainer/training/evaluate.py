"""Judging a bundle exactly as a device runs it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cloud_trainer.data.labels import Example, require_none
from cloud_trainer.data.splits import require_both_sides, seen_by, unseen
from cloud_trainer.heads import Head, Samples
from cloud_trainer.progress import track
from cloud_trainer.training.answers import REFUSED, Answers
from edge_agent.bundle import Bundle, Decision, Evaluation
from edge_agent.errors import DiascreenError
from edge_agent.result import Result
from edge_agent.screener import Screener

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Screened:
    """Labelled scans and a bundle's results for them."""

    screener: Screener
    examples: Sequence[Example]
    results: Sequence[Result]

    @classmethod
    def by(cls, bundle: Bundle, examples: Sequence[Example], runtime: str = "onnx") -> "Screened":
        screener = Screener(bundle, runtime)
        results = list(track(screener.screen_all(e.file for e in examples), "Screening", len(examples)))
        require_none([f"{r.file}: {r.reason}" for r in results if r.status == "rejected"])
        graded = [example for example, result in zip(examples, results, strict=True) if result.features]
        require_both_sides(graded, screener.task.classes, "scoring, after the quality gate,")
        return cls(screener, examples, results)

    @property
    def answers(self) -> Answers:
        classes = self.screener.task.classes
        return Answers(
            classes,
            self.screener.bundle.manifest.decision.required_sensitivity,
            patients=np.array([example.patient for example in self.examples]),
            truth=np.array([example.label for example in self.examples]),
            decided=np.array([classes.names.index(r.label) if r.label else REFUSED for r in self.results]),
            score=np.array(
                [1 if r.referable_score is None else r.referable_score for r in self.results], float
            ),
        )

    @property
    def samples(self) -> Samples:
        """The scans that were graded."""
        answers = self.answers
        features = np.array(
            [np.frombuffer(r.features, "<f2") for r in self.results if r.features], np.float64
        )
        labels, patients = answers.truth[answers.graded], answers.patients[answers.graded]
        return Samples(answers.classes, features, labels, patients, np.ones(len(labels)))

    def answers_of(self, head: Head, decision: Decision) -> Answers:
        """What another head over the same backbone would have answered."""
        answers, probabilities = self.answers, head.probabilities(self.samples.features)
        decided, score = answers.decided.copy(), answers.score.copy()
        decided[answers.graded] = head.classes.decide(probabilities, decision.threshold, decision.preferences)
        score[answers.graded] = head.classes.score(probabilities)
        return replace(answers, decided=decided, score=score)

    @property
    def evaluation(self) -> Evaluation:
        answers = self.answers
        figures = answers.figures()
        return Evaluation(
            data=", ".join(sorted({example.source for example in self.examples})),
            scans=len(self.examples),
            patients=len(np.unique(answers.patients)),
            refused=int((~answers.graded).sum()),
            **{name: figures[name] for name in ("auc", "sensitivity", "specificity", "kappa")},
        )


def fair_test(bundle: Bundle, examples: Sequence[Example]) -> list[Example]:
    """The rows marked `test`, or all where none is, less the patients that the bundle has learnt from."""
    fresh = {example.patient for example in unseen(examples, seen_by(bundle))}
    offered = [example for example in examples if example.split == "test"] or examples
    fair = [example for example in offered if example.patient in fresh]
    if not fair:
        raise DiascreenError(
            "The model was trained or tuned on all of these patients. Evaluate it on others."
        )
    if len(fair) < len(offered):
        log.info("Left out %d scans of patients that the model learnt from.", len(offered) - len(fair))
    return fair
