"""Fine-tuning a retina backbone on the images that sites chose to share."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cloud_trainer.data.labels import Example
from cloud_trainer.hub import images
from cloud_trainer.hub.home import Hub
from cloud_trainer.metrics import Flags
from cloud_trainer.retraining.job import Job, Outcome, by_model
from cloud_trainer.retraining.proposal import propose
from cloud_trainer.retraining.reads import BACKBONE_READS, Reads, gather, is_held_out
from cloud_trainer.retraining.rounds import alone
from cloud_trainer.retraining.tries import Try
from cloud_trainer.training.evaluate import Screened
from cloud_trainer.training.recipe import Recipe
from cloud_trainer.training.train import train
from edge_agent.bundle import Bundle, digest
from edge_agent.config import load_settings
from edge_agent.errors import DiascreenError

log = logging.getLogger(__name__)

_GENTLE = {"epochs": 6, "learning_rate": 1e-4, "distil": False}
_RIM = 0.015  # of the side: what preparation masked away
_LEAST_SIDE = 256

_Shared = dict[tuple[str, str], images.SharedImage]


def retrain_backbone(job: Job, recipe: Path | None, epochs: int | None, resume: bool) -> list[Outcome]:
    """One backbone from the job's sites, or from all that share. The release rule says who gets it."""
    hub, folder = job.hub, job.hub.home / "retraining"
    checkpoint, origin = folder / "backbone.checkpoint", folder / "origin.bundle"
    if job.task != "retina":
        raise DiascreenError("Only the retina's backbone can be trained from shared images.")
    if checkpoint.exists() and not resume:
        raise DiascreenError(
            f"{checkpoint} holds an unfinished run. Add --resume, or delete it to start again."
        )
    shared = {(image.site, image.scan_id): image for image in images.shared(hub, job.task, job.sites or None)}
    if not shared:
        raise DiascreenError(
            "No shared image has a second read. A site shares its images only if it opts in."
        )

    with alone(hub, "backbone"):
        # Reads go on arriving, and a run resumes only on its own data.
        until = Bundle.open(origin).manifest.training["until"] if checkpoint.exists() else None
        sites = tuple(sorted({site for site, _ in shared}))
        groups = [_Group.of(*pair, shared, until) for pair in by_model(replace(job, sites=sites))]
        waiting = [outcome for group in groups for outcome in group.waiting()]
        if all(group.attempt.premature for group in groups):
            return waiting

        parent = max(groups, key=lambda group: len(group.reads.rows)).parent
        until = max(group.reads.until for group in groups if group.reads.until).isoformat()
        folder.mkdir(mode=0o700, exist_ok=True)
        parent.replace(training={"until": until}).write(origin)
        settings = _recipe(parent, recipe, epochs=epochs, seed=job.seed, weights=str(origin))
        with _private(folder / "images") as copies:
            examples = [_unpack(hub, group.reads, shared, copies) for group in groups]
            trained = train([example for some in examples for example in some], settings, checkpoint).bundle
            notes = {
                BACKBONE_READS: parent.manifest.training.get(BACKBONE_READS, {})
                | dict.fromkeys(sites, until),
                "data": [group.reads[~group.held_out].summary() for group in groups],
            }
            # The parent's limits stay, but its likeness is a direction among features that are gone.
            likeness = {name: trained.manifest.check[name] for name in ("likeness", "least_likeness")}
            trained = trained.replace(
                training=trained.manifest.training | notes, check=parent.manifest.check | likeness
            )
            trained.write(folder / "backbone.bundle")
            log.info("Wrote %s. Tuning its head on the patients held out", folder / "backbone.bundle")
            ready = [
                (group, some)
                for group, some in zip(groups, examples, strict=True)
                if not group.attempt.premature
            ]
            outcomes = [outcome for group, some in ready for outcome in group.propose(trained, some)]
        checkpoint.unlink(missing_ok=True)
        origin.unlink()
    return waiting + outcomes


@dataclass(frozen=True)
class _Group:
    """Sites that run one model, and the reads of their shared images."""

    job: Job
    parent: Bundle
    reads: Reads

    @classmethod
    def of(cls, job: Job, parent: Bundle, shared: _Shared, until: str | None) -> "_Group":
        reads = gather(job, parent, for_head=False)
        reads = replace(reads, until=datetime.fromisoformat(until)) if until else reads
        kept = [(r.site, r.scan_id) in shared and r.changed_at <= reads.until for r in reads.rows]
        return cls(job, parent, reads[np.array(kept, bool)])

    @property
    def held_out(self) -> Flags:
        return np.array([is_held_out(str(patient)) for patient in self.reads.samples.patients], bool)

    @cached_property
    def attempt(self) -> Try:
        judged = self.reads[self.held_out & self.reads.new_to(self.parent)]
        return Try.next(self.job, "retrain-backbone", self.parent.id, judged)

    def waiting(self) -> list[Outcome]:
        reason = f"A third of the patients judge a backbone. {self.attempt.premature}{self.reads.remarks()}"
        return self.job.unchanged(reason, data=self.reads.summary()) if self.attempt.premature else []

    def propose(self, trained: Bundle, examples: list[Example]) -> list[Outcome]:
        screened = Screened.by(trained, [example for example in examples if example.split == "test"])
        reads = self.reads[self.held_out][screened.answers.graded]
        samples = replace(reads.samples, features=screened.samples.features)
        return propose(
            self.job, self.attempt, self.parent, reads, reads.new_to(self.parent), trained, samples
        )


def _recipe(parent: Bundle, file: Path | None, **flags: Any) -> Recipe:
    """The parent's own, made gentler, under whatever the file and the flags set."""
    given = load_settings(Recipe, file, **flags).model_dump(exclude_unset=True)
    required = {"required_sensitivity": parent.manifest.decision.required_sensitivity}
    inherited = parent.manifest.training.get("recipe", {}) | _GENTLE | required
    return load_settings(Recipe, None, **inherited | given)


@contextmanager
def _private(folder: Path) -> Iterator[Path]:
    """Copies of images last only as long as the run, so that they outlive no erasure."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def _unpack(hub: Hub, reads: Reads, shared: _Shared, folder: Path) -> list[Example]:
    examples = []
    for row, label, patient in zip(
        reads.rows, reads.samples.labels, reads.samples.patients.tolist(), strict=True
    ):
        content = with_rim(images.read(hub, shared[row.site, row.scan_id]))
        file = folder / f"{digest(content)}.png"
        file.write_bytes(content)
        examples.append(
            Example(file, int(label), patient, "test" if is_held_out(patient) else "train", "shared")
        )
    return examples


def with_rim(prepared: bytes) -> bytes:
    """Training prepares a photo again. With a rim to mask away, it comes out at the device's scale."""
    pixels = cv2.imdecode(np.frombuffer(prepared, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise DiascreenError("A shared image does not open.")
    reach = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(_RIM * len(pixels)) + 1,) * 2)
    whole = cv2.copyTo(pixels, pixels.max(axis=2), cv2.dilate(pixels, reach))
    side = max(len(pixels), _LEAST_SIDE)  # the gate judged the photo's size before it was shrunk
    return cv2.imencode(".png", cv2.resize(whole, (side, side), interpolation=cv2.INTER_CUBIC))[1].tobytes()
