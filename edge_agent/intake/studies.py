"""MRI over DICOM: instances are held on disk, and their study is screened once its senders fall silent."""

import logging
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from threading import Event, Lock, Thread

from edge_agent.desk import Desk
from edge_agent.errors import DiascreenError
from edge_agent.result import Subject

log = logging.getLogger(__name__)

TASK = "cardiac-mri"
TICK_SECONDS = 0.25
RETRY_SECONDS = 5.0
RESUME_SECONDS = 60.0
"""The further time in which a sender that broke off may go on."""
KEEP_SECONDS = 3600.0
"""A screened study is held this long, so that a late instance joins the rest."""

BROKEN_OFF = "The series may be incomplete: its transfer broke off. Send all of its files again."


@dataclass
class _Study:
    heard: float = field(default_factory=time.monotonic)
    senders: set[Thread] = field(default_factory=set)
    screened: bool = False


class Studies:
    """A sender is an association's thread, which ends when the association does, however that happens."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._instances = desk.store.instances
        self._instances.sweep()
        self._lock = Lock()
        self._studies = defaultdict(_Study, {name: _Study() for name in self._instances.studies()})

    def hold(self, name: str, content: bytes, sender: Thread) -> None:
        with self._lock:
            study = self._studies[name]
            study.senders.add(sender)
            study.screened = False
            self._instances.add(name, content)

    def finish(self, sender: Thread) -> None:
        """The sender says that it is done, and all that it sent was taken."""
        with self._lock:
            for name, study in self._studies.items():
                if sender in study.senders:
                    self._instances.mark_sent(name)

    def run(self, stop: Event) -> None:
        while not stop.wait(TICK_SECONDS):
            for name, study in list(self._studies.items()):
                try:
                    self._attend(name, study, stop)
                except (DiascreenError, OSError, MemoryError) as error:
                    log.error("%s The series will be tried again.", str(error) or "Memory is short.")
                    stop.wait(RETRY_SECONDS)

    def _attend(self, name: str, study: _Study, stop: Event) -> None:
        with self._lock:
            if study.senders:
                study.senders = {sender for sender in study.senders if sender.is_alive()}
                study.heard = time.monotonic()
                return
            silence = time.monotonic() - study.heard - self._desk.settings.patience_seconds
            if study.screened and (silence > KEEP_SECONDS or self._desk.store.photos.is_short_of_space()):
                self._instances.drop(name)
                del self._studies[name]
            if study.screened or silence < 0:
                return
            states = self._instances.of(name)
        if "arriving" in states.values() and silence < RESUME_SECONDS:
            return
        for scan in self._desk.scans(TASK, list(states)):
            if stop.is_set():
                return
            if (found := {states[file] for file in states.keys() & scan.sources}) != {"screened"}:
                refusal = BROKEN_OFF if "arriving" in found else None
                screened = self._desk.screen(scan, Subject(), TASK, refusal)
                if study.senders:  # more has come meanwhile
                    return
                self._desk.commit(replace(screened, result=replace(screened.result, file=None)))
        with self._lock:
            if not study.senders:
                self._instances.mark_screened(states)
                study.screened = True
