"""Scans in, results out. Every interface calls this."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from itertools import groupby, islice
from pathlib import Path
from threading import Semaphore
from typing import Any, cast

import numpy as np
from pydantic import ValidationError

from edge_agent.bundle import Bundle
from edge_agent.config import explain
from edge_agent.errors import BundleError, Rejected, Ungradable
from edge_agent.footprint import CORES, one_more_scan, side_by_side
from edge_agent.result import NO_MODEL, Result, Subject
from edge_agent.runtime import Model
from edge_agent.runtime.model import as_sent
from edge_agent.scans import find_scans
from edge_agent.scans.scan import Scan, Source
from edge_agent.tasks import TASKS, Readable, task_named

_UNKNOWN = Subject()
_MOST_AT_ONCE = 8


class Screener:
    """Screens with one bundle: a `Bundle`, a file, or a task's name for its starter. Threads may share it."""

    def __init__(
        self, bundle: Bundle | str | Path = "retina", runtime: str = "auto", cache: Path | None = None
    ) -> None:
        """`cache` is the folder for TensorRT engines; see `Model`."""
        self.bundle = bundle if isinstance(bundle, Bundle) else Bundle.open(bundle)
        manifest = self.bundle.manifest
        try:
            self.task = task_named(manifest.task)(manifest.preparation, manifest.check)
        except ValidationError as error:
            raise BundleError(f"The bundle's settings are invalid: {explain(error)}") from error
        if manifest.classes != self.task.classes.names:
            raise BundleError(f"The bundle's classes are not those of the task {manifest.task!r}.")
        self._gather = TASKS[manifest.task].gather
        self.model = Model(self.bundle, runtime, cache)
        self._turns = Semaphore(CORES)  # more runs at once would be no faster, and each takes its own memory
        self.origin: dict[str, Any] = {"model": self.bundle.id, "backbone_id": self.bundle.backbone_id}

    def scans(self, sources: Iterable[Source | Scan]) -> Iterator[Scan]:
        """The scans in some files: one table is many scans, and one series is many files."""
        for gathered, run in groupby(sources, lambda source: isinstance(source, Scan)):
            same: Iterable[Any] = run
            yield from same if gathered else self._gather(same)

    def screen(self, source: Source | Scan, subject: Subject = _UNKNOWN) -> Result:
        """Screen one scan. A bad one raises nothing: its result says what is wrong."""
        task, scan = self.bundle.manifest.task, self._only_scan(source)
        return result_of(task, scan, subject, lambda content: self.grade(self.task.prepare(content)), self)

    def screen_all(self, sources: Iterable[Source | Scan]) -> Iterator[Result]:
        """Screen each of the `scans` in some files, yielding their results in order."""
        return side_by_side(self.screen, self.scans(sources), min(CORES, _MOST_AT_ONCE))

    def heatmap(self, source: Source | Scan) -> bytes:
        """A PNG that shows what drove the result. Raises `Rejected` or `Ungradable` if there is none."""
        return self.task.prepare(self._only_scan(source).read_bytes()).explain(self.model)

    def _only_scan(self, source: Source | Scan) -> Scan:
        if isinstance(source, Scan):
            return source
        folder = not isinstance(source, bytes) and os.path.isdir(source)  # noqa: PTH112 (Path's may raise)
        found = list(islice(self.scans(find_scans([cast(str, source)]) if folder else [source]), 2))
        if len(found) == 1:
            return found[0]
        return Scan((source,), "This is not exactly one scan. Give each by itself, or use `screen_all`.")

    def grade(self, prepared: Readable) -> dict[str, Any]:
        """The fields of a finding. Raises `Ungradable`. The daemon prepares elsewhere, and calls this."""
        with self._turns:
            reading = prepared.read(self.model)
        features = as_sent(reading.features)
        classes, manifest = self.task.classes, self.bundle.manifest
        probabilities = self.model.probabilities(features[None])[0]
        if not np.isfinite([*features, *probabilities]).all():
            raise Ungradable("The model could not score this scan. Retake it, or have a person grade it.")
        chosen = int(
            classes.decide(probabilities, manifest.decision.threshold, manifest.decision.preferences)
        )
        label = classes.names[chosen]
        return {
            "status": "ok",
            "outcome": classes.outcomes[label],
            "label": label,
            "probabilities": dict(zip(classes.names, probabilities.tolist(), strict=True)),
            "grade": chosen if classes.ordinal else None,
            "referable": bool(classes.referable[chosen]),
            "referable_score": float(classes.score(probabilities)),
            "unfamiliarity": float(np.sqrt(np.mean((features / manifest.feature_spread) ** 2))),
            "measurements": reading.measurements,
            "reason": reading.note,
            "features": features.astype("<f2").tobytes(),
        }


def result_of(
    task: str, scan: Scan, subject: Subject, grade: Callable[[bytes], dict[str, Any]], by: Screener | None
) -> Result:
    """Read a scan, say whose it is, and `grade` its content. A refusal is a result too."""
    content = None
    try:
        content = scan.read_bytes()
        subject = scan.identify(content, subject)
        if scan.fault:
            raise Rejected(scan.fault)
        with one_more_scan():
            finding = grade(content)
    except (Rejected, Ungradable) as refusal:
        status = "rejected" if isinstance(refusal, Rejected) else "ungradable"
        finding = {"status": status, "outcome": "retake", "reason": str(refusal)}
    hashed = hashlib.sha256(json.dumps([task, subject.patient_id]).encode())
    hashed.update(content or scan.stand_in)
    origin: dict[str, Any] = by.origin if by else {"model": NO_MODEL}
    return Result(
        scan_id=hashed.hexdigest()[:32],
        file=scan.name,
        task=task,
        runtime=by.model.runtime if by else NO_MODEL,
        **(asdict(subject) | origin | finding),
    )
