"""Where every intake hands in its scans: each is screened, drawn for review and put safely on disk."""

import logging
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from edge_agent.bundle.archive import how_to_train
from edge_agent.errors import DiascreenError, Rejected, Ungradable
from edge_agent.footprint import CORES
from edge_agent.identity import Identity
from edge_agent.metrics import SCANS, SCREENING_SECONDS
from edge_agent.result import NO_MODEL, Result, Subject
from edge_agent.sandbox import Sandbox
from edge_agent.scans import is_dicom
from edge_agent.scans.kinds import kind_of
from edge_agent.scans.scan import Scan, Source, one_a_file
from edge_agent.screener import Screener, result_of
from edge_agent.settings import AgentSettings
from edge_agent.store import Store
from edge_agent.store.reports import Evidence
from edge_agent.store.results import Entry
from edge_agent.tasks import TASKS, task_for
from edge_agent.visits import local_time

log = logging.getLogger(__name__)

AT_ONCE = CORES + 4
"""The scans that an intake has under way: enough to fill the cores while some wait for the disk."""
UNFAMILIAR = 1.5
UNCERTAIN = 0.5
"""A routine scan is uncertain when its score reaches this share of the referral threshold."""
OTHER_MODALITIES = {"CR", "CT", "DX", "MG", "NM", "OCT", "OPT", "PT", "RF", "US", "XA"}
"""DICOM images that are no task's, whatever a quality gate would make of them."""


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
    """`screeners` gives the model in use for each task."""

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
        self.settings = settings
        self._under_way: list[float] = []

    def scans(self, task: str, sources: Sequence[Source]) -> list[Scan]:
        """The scans in some files. Tables and series are opened to find them, so the sandbox does it."""
        if TASKS[task].gather is one_a_file:
            return _gather(task, sources)
        try:
            return self.sandbox.call_aside(_gather, task, sources)
        except Rejected as refusal:
            return [Scan((source,), str(refusal)) for source in sources[-1:]]

    def screen(
        self, source: Source | Scan, subject: Subject, task: str = "retina", refusal: str | None = None
    ) -> Screened:
        """Grade a scan and keep nothing, so that an intake can drop one that was still being written.

        `refusal` is an intake's own reason why the scan is ungradable.
        """
        scan = source if isinstance(source, Scan) else Scan((source,))
        screener, identity = self.screeners().get(task), self.identity()
        opened, gradable = None, False

        def grade(content: bytes) -> dict[str, Any]:
            nonlocal opened, gradable
            opened = content
            _check_kind(task, scan, content)
            if not screener:
                raise Ungradable(f"{how_to_train(task)} Or release it from the hub. Then resend the scan.")
            if refusal:
                raise Ungradable(refusal)
            gradable = True
            return self._grade(screener, content)

        self._under_way.append(started := time.monotonic())
        try:
            result = result_of(task, scan, subject, grade, screener)
        finally:
            self._under_way.remove(started)
        SCREENING_SECONDS.observe(time.monotonic() - started)
        probability = 0.0
        if screener and gradable:
            threshold = screener.bundle.manifest.decision.threshold
            probability = review_probability(result, threshold, self.settings.review_share)
        result = replace(
            result,
            eye=result.eye if task == "retina" else None,
            site=identity.site if identity else None,
            device=identity.name if identity else None,
            screened_at=local_time(),
            picked_for_review=random.random() < probability,
            review_probability=probability,
        )
        return Screened(result, None if result.status == "rejected" else opened)

    def _grade(self, screener: Screener, content: bytes) -> dict[str, Any]:
        is_picture = TASKS[screener.bundle.manifest.task].gather is one_a_file
        call = self.sandbox.call if is_picture else self.sandbox.call_aside
        try:
            return screener.grade(call(screener.task.prepare, content))
        except (DiascreenError, MemoryError):
            raise
        except Exception as error:  # or this scan would stop the agent again at each start
            log.error("The model failed on a scan (%s).", type(error).__name__)
            raise Ungradable("The model failed on this scan. Take it again, or have it graded.") from error

    def commit(self, scan: Screened) -> Result:
        """Put a scan and its result on disk, and return the result that stands. May raise StoreError."""
        return self.commit_all([scan])[0]

    def commit_all(self, scans: Sequence[Screened]) -> list[Result]:
        standing = self.store.commit_all([Entry(s.result, s.content, self._evidence(s)) for s in scans])
        for scan, result in zip(scans, standing, strict=True):
            if result is scan.result:
                SCANS.labels(result.task, result.status, result.outcome).inc()
                log.info("Screened a scan: %s.", result.status)
            else:
                log.info("Passed over a scan that already has a result.")
        return standing

    def _evidence(self, scan: Screened) -> Evidence | None:
        if not (self.settings.pacs and scan.content and scan.result.model != NO_MODEL):
            return None
        from edge_agent.pacs.report import evidence_of

        return evidence_of(scan.content)

    def longest_wait(self) -> float:
        """Seconds for which the oldest scan under way has been so."""
        now = time.monotonic()
        return now - min(self._under_way.copy(), default=now)


def _gather(task: str, sources: Sequence[Source]) -> list[Scan]:
    return list(TASKS[task].gather(sources))


def _check_kind(task: str, scan: Scan, content: bytes) -> None:
    """Refuse what names and tags rule out, before the scan is copied to the sandbox."""
    kind = kind_of(content if is_dicom(content) else scan.sources[0])
    if (own := task_for(kind)) not in (None, task):
        raise Ungradable(f"This kind of file is for {own}, but it was sent as {task}. Send it as {own}.")
    if kind.name in OTHER_MODALITIES:
        raise Ungradable(f"Images of modality {kind.name} are not screened. Check what the sender sends.")
    if is_dicom(content):
        from edge_agent.scans.dicom import open_dataset, stated_frames

        stated_frames(open_dataset(content, pixels=False))
