"""The daemon: scans come in, each result is committed and sent up, and releases come down."""

import logging
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from threading import Event

from edge_agent import systemd
from edge_agent.desk import Desk
from edge_agent.errors import DiascreenError
from edge_agent.identity import Identity, keep_renewed
from edge_agent.intake import Intake, PathPattern, WatchedFolder
from edge_agent.reads import RunningModel, StatusReport
from edge_agent.sandbox import Sandbox
from edge_agent.screener import Screener
from edge_agent.settings import AgentSettings, Archive, Caller
from edge_agent.status import LIVE_NOTES
from edge_agent.store import Store, StoreError, claim
from edge_agent.updates import CurrentModel, ReleaseWatcher
from edge_agent.uplink import TRANSPORTS, Sender
from edge_agent.web.operator.server import OperatorServer

log = logging.getLogger(__name__)

PULSE_SECONDS = 2.0
TIDY_SECONDS = 10.0
STUCK_SECONDS = 600.0
"""A scan under way for this long stops the watchdog's pulse, so that systemd restarts the agent."""

Job = Callable[[Event], None]


def run_agent(home: Path, settings: AgentSettings, stop: Event) -> None:
    """Run until `stop` is set. If any part fails, the rest stop too, and its error is raised."""
    with claim(home), closing(Store(home)) as store, closing(Sandbox()) as sandbox:
        _Agent(home, settings, store, sandbox).run(stop)


class _Agent:
    def __init__(self, home: Path, settings: AgentSettings, store: Store, sandbox: Sandbox) -> None:
        self._home = home
        self._settings = settings
        self._store = store
        self._notes: dict[str, str] = {}
        for topic in LIVE_NOTES:
            self._note(topic, "")
        store.photos.sweep()
        self._identity = self._find_identity()
        self._model = CurrentModel(home, self._identity, settings.model, settings.runtime)
        self._desk = Desk(store, sandbox, settings, self._screeners, lambda: self._identity)

    def run(self, stop: Event) -> None:
        self._note("link", "connecting" if self._identity else self._notes["link"])
        self._note_updates("off: a model was given" if self._model.pinned else "not checked yet")
        jobs = self._jobs()
        self._desk.sandbox.start()
        with ThreadPoolExecutor(len(jobs), "agent") as pool:
            try:
                running = [pool.submit(job, stop) for job in jobs]
                log.info("The agent is running.")
                systemd.notify("READY=1")
                while not stop.is_set():
                    self._note("runtime", self._model.screener.model.runtime)
                    self._store.changes()  # if the database is stuck, so is the pulse
                    if self._desk.longest_wait() < STUCK_SECONDS:
                        systemd.notify("WATCHDOG=1")
                    if any(job.exception() for job in wait(running, PULSE_SECONDS, FIRST_EXCEPTION).done):
                        break
            finally:
                systemd.notify("STOPPING=1")
                stop.set()
        for job in running:
            job.result()
        log.info("The agent has stopped.")

    def _jobs(self) -> list[Job]:
        settings = self._settings
        jobs: list[Job] = [intake.run for intake in self._open_intakes()]
        page = OperatorServer(self._home, self._desk, settings, partial(self._note, "page"))
        jobs += [page.run, self._send, self._tidy, partial(keep_renewed, self._home)]
        if not self._model.pinned:
            jobs.append(self._update)
        if settings.pacs:
            from edge_agent.pacs.sender import ReportSender

            archive, tell = Archive.parse(settings.pacs), partial(self._note, "pacs")
            jobs.append(ReportSender(self._store, archive, settings.dicom_title, tell).run)
        return jobs

    def _open_intakes(self) -> list[Intake]:
        settings, desk = self._settings, self._desk
        pattern = PathPattern(settings.pattern) if settings.pattern else None
        intakes: list[Intake] = []
        if settings.watch:
            root = Path(settings.watch).expanduser()
            if self._home.resolve().is_relative_to(root.resolve()):
                raise DiascreenError(
                    f"The agent's home is inside {root}. Watch a folder that holds only scans."
                )
            intakes.append(
                WatchedFolder(desk, root, pattern, settings.settle_seconds, settings.patience_seconds)
            )
        if settings.dicom_port is not None:
            from edge_agent.intake.dicom import DicomListener

            callers = [Caller.parse(caller) for caller in settings.dicom_callers]
            intakes.append(
                dicom := DicomListener(desk, settings.dicom_port, callers, str(settings.network_address))
            )
            self._note("dicom", dicom.address)
        if settings.grpc_port is not None:
            from edge_agent.intake.grpc import GrpcListener

            intakes.append(grpc := GrpcListener(desk, settings.grpc_port))
            self._note("grpc", grpc.address)
        if not intakes:
            log.warning("No scan can arrive. Give --watch, --dicom-port or --grpc-port.")
        return intakes

    def _screeners(self) -> dict[str, Screener]:
        screener = self._model.screener
        return {screener.bundle.manifest.task: screener}

    def _send(self, stop: Event) -> None:
        if identity := self._await_enrolment(stop):
            connect, tell = TRANSPORTS[self._settings.uplink], partial(self._note, "link")
            keep_seconds = self._settings.keep_acknowledged_days * 24 * 3600
            Sender(self._store.outbox, identity, connect, tell, keep_seconds, describe=self._describe).run(
                stop
            )

    def _describe(self) -> StatusReport:
        counts, release = self._store.outbox.counts(), self._model.release
        return StatusReport(
            software_version=version("diascreen"),
            pending=counts["pending"],
            refused=counts["refused"],
            models={
                task: RunningModel(
                    model=screener.bundle.id,
                    runtime=screener.model.runtime,
                    release=release.number if release else None,
                )
                for task, screener in self._screeners().items()
            },
        )

    def _update(self, stop: Event) -> None:
        if identity := self._await_enrolment(stop):
            ReleaseWatcher(self._model, identity, self._note_updates).run(stop)

    def _tidy(self, stop: Event) -> None:
        store, settings, tidied = self._store, self._settings, None
        while not stop.is_set():
            try:
                if tidied != (changes := store.changes()) or store.photos.is_short_of_space():
                    store.drop_results(settings.keep_results)
                    self._note("disk", store.photos.trim(int(settings.keep_photos_gb * 1e9)) or "ok")
                    tidied = changes
            except (StoreError, OSError) as error:
                self._note("disk", str(error))
            stop.wait(TIDY_SECONDS)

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
            if note:
                log.info("%s: %s", topic, note)
            with suppress(StoreError):  # a full disk is reported where it holds up a result
                self._store.note(topic, note)
