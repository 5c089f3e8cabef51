"""The daemon: scans come in, each result is committed and sent up, and releases come down."""

import logging
import random
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from threading import Event
from typing import Annotated, Literal

from pydantic import Field

from edge_agent.config import Settings
from edge_agent.errors import DiascreenError
from edge_agent.identity import Identity
from edge_agent.intake import Intake, PathPattern, WatchedFolder
from edge_agent.result import Result, Subject
from edge_agent.store import FileVersion, Store, StoreError, claim
from edge_agent.updates import CurrentModel, ReleaseWatcher
from edge_agent.uplink import TRANSPORTS, Sender

log = logging.getLogger(__name__)

UNFAMILIAR = 2.0
UNCERTAIN = 0.5
"""A routine scan is uncertain when its score reaches this share of the referral threshold."""

Text = Annotated[str, Field(min_length=1)]


class AgentSettings(Settings):
    """HOME/config.toml; docs/clinic.md describes each setting."""

    watch: Text | None = None
    pattern: Text | None = None
    uplink: Literal["mqtt", "grpc"] = "mqtt"
    model: Text | None = None
    review_share: Annotated[float, Field(ge=0, le=1)] = 0.1
    settle_seconds: Annotated[float, Field(gt=0)] = 1.0
    patience_seconds: Annotated[float, Field(ge=0)] = 15.0
    keep_acknowledged_days: Annotated[float, Field(gt=0)] = 30.0


def run_agent(home: Path, settings: AgentSettings, stop: Event) -> None:
    """Run until `stop` is set. If any part fails, the rest stop too, and its error is raised."""
    with claim(home), closing(Store(home)) as store:
        _Agent(home, settings, store).run(stop)


def review_probability(result: Result, threshold: float, share: float) -> float:
    """The chance that a scan gets a second read. Without a share of the rest, no miss would ever be seen."""
    if result.status == "rejected":
        return 0.0
    if result.referable_score is None:
        return share
    uncertain = result.referable_score >= UNCERTAIN * threshold
    return 1.0 if result.referable or uncertain or (result.unfamiliarity or 0) > UNFAMILIAR else share


class _Agent:
    def __init__(self, home: Path, settings: AgentSettings, store: Store) -> None:
        self._home = home
        self._settings = settings
        self._store = store
        self._notes: dict[str, str] = {}
        self._intakes = self._open_intakes()
        self._identity = self._find_identity()
        self._model = CurrentModel(home, self._identity, settings.model)

    def run(self, stop: Event) -> None:
        self._note("link", "connecting" if self._identity else self._notes["link"])
        self._note_updates("off: a model was given" if self._model.pinned else "not checked yet")
        jobs: list[Callable[[Event], None]] = [partial(intake.run, self) for intake in self._intakes]
        jobs += [self._send] if self._model.pinned else [self._send, self._update]
        with ThreadPoolExecutor(len(jobs), "agent") as pool:
            try:
                running = [pool.submit(job, stop) for job in jobs]
                log.info("The agent is running.")
                wait(running, return_when=FIRST_EXCEPTION)
            finally:
                stop.set()
        for job in running:
            job.result()
        log.info("The agent has stopped.")

    def screen(self, source: Path | bytes, subject: Subject) -> Result:
        screener, identity = self._model.screener, self._identity
        result = screener.screen(source, subject)
        threshold = screener.bundle.manifest.decision.threshold
        probability = review_probability(result, threshold, self._settings.review_share)
        return replace(
            result,
            site=identity.site if identity else None,
            device=identity.name if identity else None,
            screened_at=datetime.now(timezone.utc),
            picked_for_review=random.random() < probability,
            review_probability=probability,
        )

    def commit(self, result: Result, source: FileVersion | None = None) -> Result:
        standing = self._store.commit(result, source)
        if standing is result:
            log.info("Screened a scan: %s.", result.status)
        else:
            log.info("Passed over a scan that already has a result.")
        return standing

    def _open_intakes(self) -> list[Intake]:
        settings = self._settings
        pattern = PathPattern(settings.pattern) if settings.pattern else None
        if not settings.watch:
            log.warning("No folder is watched, so no scan will arrive. Give one with --watch.")
            return []
        root = Path(settings.watch).expanduser()
        if self._home.resolve().is_relative_to(root.resolve()):
            raise DiascreenError(f"The agent's home is inside {root}. Watch a folder that holds only scans.")
        screened = self._store.screened_files()
        return [WatchedFolder(root, pattern, screened, settings.settle_seconds, settings.patience_seconds)]

    def _send(self, stop: Event) -> None:
        if identity := self._await_enrolment(stop):
            connect = TRANSPORTS[self._settings.uplink]
            keep_seconds = self._settings.keep_acknowledged_days * 24 * 3600
            Sender(self._store.outbox, identity, connect, partial(self._note, "link"), keep_seconds).run(stop)

    def _update(self, stop: Event) -> None:
        if identity := self._await_enrolment(stop):
            ReleaseWatcher(self._model, identity, self._note_updates).run(stop)

    def _await_enrolment(self, stop: Event) -> Identity | None:
        while not self._identity and not stop.wait(1):
            self._identity = self._find_identity() or self._identity
        return self._identity

    def _find_identity(self) -> Identity | None:
        try:
            return Identity(self._home)
        except DiascreenError as error:  # screening goes on without a hub
            self._note("link", str(error))
            return None

    def _note_updates(self, state: str) -> None:
        release = self._model.release
        if release:
            source = f"release {release.number} for the {'site' if release.site else 'fleet'}"
        else:
            source = "given" if self._model.pinned else "starter"
        self._note("model_source", source)
        self._note("model", self._model.screener.bundle.id)
        self._note("updates", state)

    def _note(self, topic: str, note: str) -> None:
        if self._notes.get(topic) != note:
            self._notes[topic] = note
            log.info("%s: %s", topic, note)
            with suppress(StoreError):  # a full disk is reported where it holds up a result
                self._store.note(topic, note)
