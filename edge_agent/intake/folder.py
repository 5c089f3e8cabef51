"""The watched folder: each file is screened once it has stopped changing, and is only ever read."""

import heapq
import logging
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event
from typing import NamedTuple

from edge_agent.desk import Desk
from edge_agent.errors import DiascreenError
from edge_agent.intake.finder import Finder
from edge_agent.intake.pattern import PathPattern
from edge_agent.result import Subject
from edge_agent.scans import is_side_file
from edge_agent.store import FileVersion, StoreError

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
RETRY_SECONDS = 5.0


class Turn(NamedTuple):
    due: float
    file: FileVersion
    last_chance: bool = False


class WatchedFolder:
    """A file is read after `settle` seconds without change. One that does not open may belong to a writer
    that has stalled, so it is rejected only after `patience` seconds more."""

    def __init__(
        self,
        desk: Desk,
        root: Path,
        pattern: PathPattern | None,
        settle: float,
        patience: float,
    ) -> None:
        if not root.is_dir():
            raise DiascreenError(f"{root} is not a folder. Create it, or mount the share, and start again.")
        self._desk = desk
        self._root = root.resolve()
        self._pattern = pattern
        self._settle = settle
        self._patience = patience
        self._latest = {file.path: file for file in desk.store.screened_files()}
        self._arrivals: SimpleQueue[Turn] = SimpleQueue()
        self._waiting: list[Turn] = []
        self._ready: deque[Turn] = deque()

    def run(self, stop: Event) -> None:
        finished = Event()
        with ThreadPoolExecutor(1, "finder") as pool:
            finding = pool.submit(Finder(self._root, self._notice).run, finished)
            try:
                newest = False
                while not stop.is_set() and not finding.done():
                    self._gather()
                    if self._ready:
                        # Both ends in turn: a patient in the chair does not wait for a backlog.
                        self._take(self._ready.pop() if newest else self._ready.popleft())
                        newest = not newest
            finally:
                finished.set()
        finding.result()

    def _notice(self, path: str) -> None:
        file = FileVersion.of(path)
        if file and file != self._latest.get(path):
            self._latest[path] = file
            if not is_side_file(Path(path)):
                self._arrivals.put(Turn(time.monotonic() + self._settle, file))

    def _gather(self) -> None:
        try:
            while True:
                idle = not self._ready and not self._waiting
                heapq.heappush(self._waiting, self._arrivals.get(block=idle, timeout=TICK_SECONDS))
        except Empty:
            pass
        if self._waiting and not self._ready:
            time.sleep(min(TICK_SECONDS, max(0, self._waiting[0].due - time.monotonic())))
        while self._waiting and self._waiting[0].due <= time.monotonic():
            self._ready.append(heapq.heappop(self._waiting))

    def _take(self, turn: Turn) -> None:
        if not self._unchanged(turn.file):
            return
        path = Path(turn.file.path)
        subject = self._pattern.subject(path.relative_to(self._root)) if self._pattern else Subject()
        try:
            scan = self._desk.screen(path, subject)
            if not self._unchanged(turn.file):
                return
            if scan.result.status == "rejected" and not turn.last_chance:
                heapq.heappush(self._waiting, Turn(time.monotonic() + self._patience, turn.file, True))
                return
            self._desk.commit(scan, turn.file)
        except (StoreError, MemoryError) as error:
            log.error("%s The scan will be tried again.", str(error) or "Memory is short.")
            heapq.heappush(self._waiting, turn._replace(due=time.monotonic() + RETRY_SECONDS))
            return
        if self._pattern and subject == Subject() and not scan.result.patient_id:
            log.warning("A file's path does not match the pattern, so its result has no patient.")

    def _unchanged(self, file: FileVersion) -> bool:
        now = FileVersion.of(file.path)
        if now is None:
            self._latest.pop(file.path, None)  # if its share has dropped, it is new when that returns
        elif now != file:
            self._notice(file.path)
        return now == file
