"""Scans in, results out. Every interface calls this."""

import hashlib
import json
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from edge_agent.bundle import Bundle
from edge_agent.config import explain
from edge_agent.errors import BundleError, Rejected, Ungradable
from edge_agent.heatmap import draw_heatmap
from edge_agent.result import Result, Subject
from edge_agent.runtime import Model
from edge_agent.runtime.onnx import Floats
from edge_agent.scans import identify, read_scan
from edge_agent.tasks import task_named

Source = str | Path | bytes

_UNKNOWN = Subject()
_AT_ONCE = 2  # one scan is decoded while another is in the model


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
        self.model = Model(self.bundle, runtime, cache)
        self._origin: dict[str, Any] = {
            "task": manifest.task,
            "model": self.bundle.id,
            "backbone_id": self.bundle.backbone_id,
        }

    def screen(self, source: Source, subject: Subject = _UNKNOWN) -> Result:
        """Screen a file, or its bytes. A bad scan raises nothing: its result says what is wrong."""
        content = None
        try:
            content = read_scan(source)
            subject = identify(content, subject)
            prepared = self.task.prepare(content)
            finding = self._decide(self.model.embed(prepared.tensor))
        except (Rejected, Ungradable) as refusal:
            status = "rejected" if isinstance(refusal, Rejected) else "ungradable"
            finding = {"status": status, "outcome": "retake", "reason": str(refusal)}
        return Result(
            scan_id=self._scan_id(subject, content or _stand_in(source)),
            file=None if isinstance(source, bytes) else str(source),
            runtime=self.model.runtime,
            **(asdict(subject) | self._origin | finding),
        )

    def screen_all(self, sources: Iterable[Source]) -> Iterator[Result]:
        """Screen many scans, yielding their results in order."""
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            waiting: deque[Future[Result]] = deque()
            for source in sources:
                waiting.append(pool.submit(self.screen, source))
                if len(waiting) > _AT_ONCE:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)

    def heatmap(self, source: Source) -> bytes:
        """A PNG that shows what drove the score. Raises `Rejected` or `Ungradable` if there is no score."""
        prepared = self.task.prepare(read_scan(source))
        return draw_heatmap(prepared.picture, self.model.evidence(prepared.tensor))

    def _decide(self, features: Floats) -> dict[str, Any]:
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
            "features": features.astype("<f2").tobytes(),
        }

    def _scan_id(self, subject: Subject, content: bytes) -> str:
        hashed = hashlib.sha256(json.dumps([self.bundle.manifest.task, subject.patient_id]).encode())
        hashed.update(content)
        return hashed.hexdigest()[:32]


def _stand_in(source: Source) -> bytes:
    """What tells apart scans with no content to hash: two empty files are two photos to retake."""
    return source if isinstance(source, bytes) else os.fsencode(Path(source).absolute())
