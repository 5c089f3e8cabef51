"""Where every intake hands in its scans: each is screened, drawn for review and put safely on disk."""

import copy
import logging
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from edge_agent.errors import Rejected
from edge_agent.identity import Identity
from edge_agent.metrics import SCANS, SCREENING_SECONDS
from edge_agent.result import Result, Subject
from edge_agent.sandbox import Sandbox
from edge_agent.scans import is_dicom, read_scan
from edge_agent.screener import Screener
from edge_agent.settings import AgentSettings
from edge_agent.store import FileVersion, Store
from edge_agent.tasks.task import Readable, Task

log = logging.getLogger(__name__)

UNFAMILIAR = 2.0
UNCERTAIN = 0.5
"""A routine scan is uncertain when its score reaches this share of the referral threshold."""


def review_probability(result: Result, threshold: float, share: float) -> float:
    """The chance that a scan gets a second read. Without a share of the rest, no miss would ever be seen."""
    if result.status == "rejected":
        return 0.0
    if result.referable_score is None:
        return share
    uncertain = result.referable_score >= UNCERTAIN * threshold
    return 1.0 if result.referable or uncertain or (result.unfamiliarity or 0) > UNFAMILIAR else share


@dataclass(frozen=True)
class Screened:
    result: Result
    content: bytes | None = field(repr=False)
    """The scan as it came, unless it was rejected."""


class Desk:
    """`screeners` gives the model in use for each task. The first takes the scans that name no task."""

    def __init__(
        self,
        store: Store,
        sandbox: Sandbox,
        settings: AgentSettings,
        screeners: Callable[[], Mapping[str, Screener]],
        identity: Callable[[], Identity | None] = lambda: None,
    ) -> None:
        self.store = store
        self.sandbox = sandbox
        self.screeners = screeners
        self.identity = identity
        self._settings = settings
        self._under_way: list[float] = []

    def screener(self, task: str | None = None) -> Screener:
        """The task's screener, with its decoding moved to the sandbox."""
        screeners = self.screeners()
        screener = copy.copy(screeners[task or next(iter(screeners))])
        screener.task = cast(Task, _SandboxedTask(screener.task, self.sandbox))
        return screener

    def screen(self, source: Path | bytes, subject: Subject, task: str | None = None) -> Screened:
        """Grade a scan and keep nothing, so that an intake can drop one that was still being written."""
        screener, identity = self.screener(task), self.identity()
        try:
            content = read_scan(source)
        except Rejected:
            content = None
        self._under_way.append(started := time.monotonic())
        try:
            result = screener.screen(content or source, subject)
        finally:
            self._under_way.remove(started)
        SCREENING_SECONDS.observe(time.monotonic() - started)
        threshold = screener.bundle.manifest.decision.threshold
        probability = review_probability(result, threshold, self._settings.review_share)
        result = replace(
            result,
            file=None if isinstance(source, bytes) else str(source),
            site=identity.site if identity else None,
            device=identity.name if identity else None,
            screened_at=datetime.now().astimezone(),
            picked_for_review=random.random() < probability,
            review_probability=probability,
        )
        return Screened(result, None if result.status == "rejected" else content)

    def commit(self, scan: Screened, source: FileVersion | None = None) -> Result:
        """Put a scan and its result on disk, and return the result that stands. May raise StoreError."""
        result, evidence = scan.result, None
        if self._settings.pacs and scan.content and is_dicom(scan.content):
            from edge_agent.pacs.report import evidence_of

            evidence = evidence_of(scan.content)
        standing = self.store.commit(result, source, scan.content, evidence)
        if standing is result:
            SCANS.labels(result.task, result.status, result.outcome).inc()
            log.info("Screened a scan: %s.", result.status)
        else:
            log.info("Passed over a scan that already has a result.")
        return standing

    def longest_wait(self) -> float:
        """Seconds for which the oldest scan under way has been so."""
        now = time.monotonic()
        return now - min(self._under_way.copy(), default=now)


class _SandboxedTask:
    def __init__(self, task: Task, sandbox: Sandbox) -> None:
        self._task = task
        self._sandbox = sandbox

    def prepare(self, *arguments: object) -> Readable:
        return self._sandbox.call(self._task.prepare, *arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._task, name)
