"""Putting a candidate to the release rule, and releasing it if it wins."""

from dataclasses import asdict
from typing import Any

from cloud_trainer.heads import Samples
from cloud_trainer.heads.bundling import with_head
from cloud_trainer.hub import releases
from cloud_trainer.metrics import Flags
from cloud_trainer.retraining.candidate import Decider, cross_fitted
from cloud_trainer.retraining.job import Job, Outcome
from cloud_trainer.retraining.reads import HEAD_READS, Reads
from cloud_trainer.retraining.rule import judge, refers_fewer, too_few
from cloud_trainer.retraining.tries import ACTOR, Try
from edge_agent.bundle import Bundle, Evaluation
from edge_agent.runtime import Model

_FEWER = "It refers fewer patients, so it waits for a person's approval."


def propose(
    job: Job, attempt: Try, parent: Bundle, reads: Reads, judged: Flags, start: Bundle, samples: Samples
) -> list[Outcome]:
    """Tune the head of `start` on `samples`, which are the `reads` under its backbone, against `parent`."""
    test, tuner = reads.samples[judged], Decider.of(start)
    if lack := too_few(test.patients, test.referable):  # a new backbone's gate may have refused some
        return job.unchanged(f"The candidate graded too few scans. {lack}", data=reads.summary())
    current = Decider.of(parent).answers(test)
    verdict = judge(current, cross_fitted(tuner, samples, judged, job.seed), test.weights, attempt.number)
    record: dict[str, Any] = {
        "data": reads.summary(),
        "seed": job.seed,
        "parent": parent.id,
        "try": attempt.number,
        "figures": asdict(verdict) | {"reads": len(test.labels), "patients": len(set(test.patients))},
    }
    if not verdict.wins:
        reason = f"The candidate did not win. {verdict.reason}"
        attempt.spend(reads, reason)
        return job.unchanged(reason, **record)

    tuned = tuner.tuned(samples, job.seed)
    evaluation = Evaluation(
        data=f"second reads from {', '.join(job.sites)}, cross-fitted",
        scans=len(test.labels),
        patients=len(set(test.patients)),
        refused=0,
        **{name: verdict.challenger[name] for name in ("auc", "sensitivity", "specificity", "kappa")},
    )
    training = dict(start.manifest.training)
    training[HEAD_READS] = training.get(HEAD_READS, {}) | dict.fromkeys(job.sites, record["data"]["until"])
    bundle = with_head(start, tuned.head, tuned.decision).replace(evaluation=evaluation, training=training)
    Model(bundle, "onnx")  # its self-test, before any device meets it

    reason = f"The candidate won. {verdict.reason}"
    # The head that goes out is none of the folds' heads, and may refer fewer where they did not.
    fewer = verdict.refers_fewer or refers_fewer(current, tuned.answers(samples[judged]), test.weights)
    hold = f"{_FEWER} {verdict.reason}" if fewer else None
    outcomes = []
    for site in job.sites:
        running = releases.running(job.hub, job.task, site)
        if not running or running.id != parent.id:
            outcomes.append(Outcome(site, job.task, "unchanged", "The site's model changed meanwhile."))
            continue
        # The rule has judged its sensitivity, against the model that it replaces.
        release = releases.publish(
            job.hub, bundle, site, force=True, provenance=record, canary=job.canary, hold=hold, actor=ACTOR
        )
        outcomes.append(
            Outcome(site, job.task, "held" if hold else "released", hold or reason, release.number, record)
        )
    attempt.spend(reads, reason)
    return outcomes
