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
from edge_agent.footprint import give_back
from edge_agent.identity import Identity, keep_renewed
from edge_agent.intake import Intake, PathPattern, WatchedFolder
from edge_agent.reads import StatusReport
from edge_agent.sandbox import Sandbox
from edge_agent.settings import AgentSettings, Archive, Caller
from edge_agent.status import LIVE_NOTES
from edge_agent.store import Store, StoreError, claim
from edge_agent.updates import AmendmentFollower, Contributor, Models, ReleaseWatcher, ShadowRun
from edge_agent.updates.model import CurrentModel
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
        self._models = Models(home, lambda: self._identity, settings.model, settings.runtime)
        for model in self._models.each.values():
            if model.given:
                model.in_use()  # so that one that fails its self-test is an error now
        self._desk = Desk(store, sandbox, settings, lambda: self._models, lambda: self._identity)

    def run(self, stop: Event) -> None:
        self._note("link", "connecting" if self._identity else self._notes["link"])
        self._note_updates("not checked yet")
        jobs = self._jobs()
        self._desk.sandbox.start()
        with ThreadPoolExecutor(len(jobs), "agent") as pool:
            try:
                running = [pool.submit(job, stop) for job in jobs]
                log.info("The agent is running.")
                systemd.notify("READY=1")
                while not stop.is_set():
                    self._note("runtime", self._note_model())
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
        jobs += [partial(self._once_enrolled, follower) for follower in self._followers()]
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

    def _send(self, stop: Event) -> None:
        if identity := self._await_enrolment(stop):
            connect, tell = TRANSPORTS[self._settings.uplink], partial(self._note, "link")
            keep_seconds = self._settings.keep_acknowledged_days * 24 * 3600
            Sender(self._store.outbox, identity, connect, tell, keep_seconds, describe=self._describe).run(
                stop
            )

    def _describe(self) -> StatusReport:
        counts = self._store.outbox.counts()
        return StatusReport(
            software_version=version("diascreen"),
            pending=counts["pending"],
            refused=counts["refused"],
            models=self._models.running(),
        )

    def _followers(self) -> list[Callable[[Identity], Job]]:
        store, desk, models = self._store, self._desk, self._models
        compare = ShadowRun(store, desk.sandbox, models)
        return [
            lambda device: ReleaseWatcher(models, device, self._note_updates, compare).run,
            lambda device: ReleaseWatcher(models, device, self._note_updates).tell,
            lambda device: AmendmentFollower(store, device, partial(self._note, "amendments")).run,
            lambda device: Contributor(desk, models, device, partial(self._note, "learning")).run,
        ]

    def _once_enrolled(self, job: Callable[[Identity], Job], stop: Event) -> None:
        if identity := self._await_enrolment(stop):
            job(identity)(stop)

    def _tidy(self, stop: Event) -> None:
        store, settings, tidied = self._store, self._settings, None
        while not stop.is_set():
            self._desk.sandbox.shrink()
            give_back()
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
            identity = Identity(self._home)
            self._store.keep_to(identity.site)
            return identity
        except DiascreenError as error:  # screening goes on without a hub
            self._note("link", str(error))
            return None

    def _note_updates(self, state: str) -> None:
        self._note_model()
        self._note("updates", state)

    def _note_model(self) -> str:
        """Say which model the main task runs, and return its runtime."""
        sources = {task: _source(model) for task, model in self._models.each.items()}
        self._note("tasks", ", ".join(f"{task} ({source})" for task, source in sources.items()))
        if not (in_use := self._models.main.in_use()):
            return ""
        self._note("model_source", sources[self._models.main.task])
        self._note("model", in_use.screener.origin["model"])
        return in_use.screener.model.runtime

    def _note(self, topic: str, note: str) -> None:
        if self._notes.get(topic) != note:
            self._notes[topic] = note
            if note:
                log.info("%s: %s", topic, note)
            with suppress(StoreError):  # a full disk is reported where it holds up a result
                self._store.note(topic, note)


def _source(model: CurrentModel) -> str:
    if statement := model.chosen():
        return f"release {statement.release.number} for the {'site' if statement.release.site else 'fleet'}"
    return "given" if model.given else "starter" if model.exists() else "no model"
