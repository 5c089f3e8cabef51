"""Tuning a bundle's head on labelled scans, and reporting it before and after on other patients."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cloud_trainer.data.labels import Example
from cloud_trainer.data.splits import FITTED, hold_out, marks, require_both_sides, seen_by, seen_part, unseen
from cloud_trainer.heads import Head
from cloud_trainer.heads.bundling import head_of, with_head
from cloud_trainer.heads.tuning import decision_for, tune
from cloud_trainer.training.evaluate import Screened, fair_test
from edge_agent.bundle import Bundle, Decision
from edge_agent.runtime import Model
from edge_agent.tasks import task_named

_TEST_SHARE = 0.3


@dataclass(frozen=True)
class Tuned:
    bundle: Bundle
    """With its evaluation recorded."""
    before: dict[str, float]
    after: dict[str, float]


def tune_bundle(
    bundle: Bundle,
    examples: Sequence[Example],
    sensitivity: float | None,
    seed: int,
    threshold_only: bool = False,
) -> Tuned:
    """Tune on all but those who trained it and the test patients, who are drawn if the labels mark none."""
    test, rest = hold_out(examples, "test", _TEST_SHARE, seed, seen_by(bundle))
    rest = unseen(rest, seen_by(bundle, FITTED))
    for purpose, part in (("testing", test), ("tuning", rest)):
        require_both_sides(part, task_named(bundle.manifest.task).classes, purpose, bundle)
    required = sensitivity or bundle.manifest.decision.required_sensitivity
    samples = Screened.by(bundle, rest).samples
    head = head_of(bundle, samples.classes)
    if threshold_only:
        decision = decision_for(head.probabilities(samples.features), samples, required)
        decision = decision.model_copy(update={"preferences": bundle.manifest.decision.preferences})
    else:
        head, decision = tune(head, samples, required, seed)
    return try_out(bundle, head, decision, marks(rest), test)


def try_out(
    bundle: Bundle, head: Head, decision: Decision, seen: Collection[bytes], test: Sequence[Example]
) -> Tuned:
    """Put a tuned head in the bundle, and test it beside the one that was there."""
    start = head_of(bundle, head.classes)
    tuned = with_head(bundle, head, decision).replace(seen_part({*seen_by(bundle), *seen}))
    Model(tuned, "onnx")  # the self-test shows that the graph is the head
    screened = Screened.by(tuned, fair_test(tuned, test))
    return Tuned(
        tuned.replace(evaluation=screened.evaluation),
        before=screened.answers_of(start, bundle.manifest.decision).figures(),
        after=screened.answers.figures(),
    )
