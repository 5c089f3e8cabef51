"""Tuning a candidate on every read, and finding how it answers patients that its tuning never saw."""

from dataclasses import dataclass, replace

import numpy as np

from cloud_trainer.heads import Head, Samples
from cloud_trainer.heads.bundling import head_of
from cloud_trainer.heads.tuning import tune
from cloud_trainer.metrics import Flags
from cloud_trainer.training.answers import Answers
from edge_agent.bundle import Bundle, Decision
from edge_agent.decision import CLASSES

_FOLDS = 5


@dataclass(frozen=True)
class Decider:
    head: Head
    decision: Decision

    @classmethod
    def of(cls, bundle: Bundle) -> "Decider":
        return cls(head_of(bundle, CLASSES[bundle.manifest.task]), bundle.manifest.decision)

    def answers(self, samples: Samples) -> Answers:
        classes, decision = self.head.classes, self.decision
        probabilities = self.head.probabilities(samples.features)
        decided = classes.decide(probabilities, decision.threshold, decision.preferences)
        score = classes.score(probabilities)
        return Answers(
            classes, decision.required_sensitivity, samples.patients, samples.labels, decided, score
        )

    def tuned(self, samples: Samples, seed: int) -> "Decider":
        return Decider(*tune(self.head, samples, self.decision.required_sensitivity, seed))


def cross_fitted(current: Decider, samples: Samples, judged: Flags, seed: int) -> Answers:
    """The answers to the `judged` samples, each from a whole tuning, threshold and all, without its patient.

    One held-out share would leave a small site too few patients both to tune on and to judge by.
    """
    test = samples[judged]
    fold, answers = test.folds(_FOLDS, np.random.default_rng(seed)), current.answers(test)
    decided, score = np.empty_like(answers.decided), np.empty_like(answers.score)
    for left_out in (fold == number for number in range(_FOLDS)):
        others = samples[~np.isin(samples.patients, test.patients[left_out])]
        found = current.tuned(others, seed).answers(test[left_out])
        decided[left_out], score[left_out] = found.decided, found.score
    return replace(answers, decided=decided, score=score)
