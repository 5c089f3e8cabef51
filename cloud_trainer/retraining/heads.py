"""Retraining heads: take back what later reads show to be worse, then try for a better one."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np

from cloud_trainer.hub import releases
from cloud_trainer.retraining.candidate import Decider
from cloud_trainer.retraining.job import Job, Outcome, by_model
from cloud_trainer.retraining.proposal import propose
from cloud_trainer.retraining.reads import gather, read_at
from cloud_trainer.retraining.rule import judge
from cloud_trainer.retraining.tries import ACTOR, Try
from edge_agent.bundle import Bundle


def retrain(job: Job) -> Iterator[Outcome]:
    """An outcome for each site. Those of a group that run the same model are tuned together."""
    settled = []
    for site in job.sites:
        alone = replace(job, sites=(site,))
        canary = _on_canaries(alone)
        if undone := _roll_back_if_beaten(alone, canary):
            yield undone
        elif canary:
            yield from alone.unchanged(f"Release {canary.number} is still on canaries.")
        else:
            settled.append(site)
    for alike, parent in by_model(replace(job, sites=tuple(settled))):
        yield from _tune(alike, parent)


def _tune(job: Job, parent: Bundle) -> list[Outcome]:
    reads = gather(job, parent)
    own = [e for e in releases.history(job.hub, job.task) if e.site in job.sites and e.parent == parent.id]
    # The patients who bore out a release that was taken back would bear out its twin, round after round.
    undone = [entry.number for entry in own if entry.state == "rolled-back" and entry.model]
    judged = reads.new_to(parent, *(releases.bundle_of(job.hub, number) for number in undone))
    attempt = Try.next(job, "retrain", parent.id, reads[judged])
    if attempt.premature:
        notes = [f" Release {e.number} waits for approval." for e in own if e.state == "held"]
        notes += [f" Patients who tuned release {n}, which was rolled back, are not new." for n in undone]
        return job.unchanged(attempt.premature + reads.remarks() + "".join(notes), data=reads.summary())
    return propose(job, attempt, parent, reads, judged, parent, reads.samples)


def _roll_back_if_beaten(job: Job, canary: releases.Entry | None) -> Outcome | None:
    hub, task, (site,) = job.hub, job.task, job.sites
    entry, previous = canary or releases.live(hub, task, site), releases.fallback(hub, task, site)
    # Scans screened since a new backbone have no features that the previous head could answer.
    if not (entry and entry.released_at and previous and previous.backbone_id == entry.backbone_id):
        return None
    current = releases.bundle_of(hub, entry.number)
    reads = gather(job, current)
    later = np.array([read_at(row) > entry.released_at for row in reads.rows], bool)
    reads = reads[later & reads.new_to(current, previous)]
    attempt = Try.next(job, "reconsider", current.id, reads)
    if attempt.premature:
        return None
    answers = (Decider.of(bundle).answers(reads.samples) for bundle in (current, previous))
    verdict = judge(next(answers), next(answers), reads.samples.weights, attempt.number)
    reason = f"On later reads the previous model {'won' if verdict.wins else 'did not win'}. {verdict.reason}"
    now, outcome = _on_canaries(job) or releases.live(hub, task, site), None
    if verdict.wins and now and now.number == entry.number:
        number = releases.rollback(hub, task, site, reason, ACTOR).number
        record = {"data": reads.summary(), "figures": asdict(verdict)}
        outcome = Outcome(site, task, "rolled-back", reason, number, record)
    attempt.spend(reads, reason)
    return outcome


def _on_canaries(job: Job) -> releases.Entry | None:
    (site,) = job.sites
    return next(
        (e for e in releases.history(job.hub, job.task, site) if (e.site, e.state) == (site, "canary")), None
    )
