"""The watched folder: each file is screened once it has stopped changing, and is only ever read."""

import logging
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Lock

from edge_agent.desk import AT_ONCE, Desk
from edge_agent.errors import DiascreenError
from edge_agent.intake.finder import Finder
from edge_agent.intake.lane import Job, Lane
from edge_agent.intake.pattern import PathPattern
from edge_agent.intake.routing import route
from edge_agent.result import Result, Subject
from edge_agent.scans import is_side_file
from edge_agent.scans.finding import FILE_TOO_LARGE
from edge_agent.scans.kinds import kind_of
from edge_agent.scans.pixels import SEVERAL, TOO_LARGE
from edge_agent.scans.scan import Scan, Source
from edge_agent.store import FileVersion, StoreError
from edge_agent.tasks import task_for

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
CHECK_SECONDS = 1.0
RETRY_SECONDS = 5.0
BEYOND_MENDING = (FILE_TOO_LARGE, TOO_LARGE, SEVERAL)
"""Refusals that would stand whatever a writer went on to add."""
BULKY_BYTES = 64 * 2**20
ROWS_A_COMMIT = 50


@dataclass
class Group:
    """New files that belong together, such as a study's images."""

    files: dict[str, FileVersion] = field(default_factory=dict)
    grown: float = 0.0


class WatchedFolder:
    """A file is read after `settle` seconds without change. One that does not open may belong to a writer
    that has stalled, so it is rejected only after `patience` seconds more. A series waits as long for its
    next file."""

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
        self._latest = {file.path: file for file in desk.store.files.find()}
        self._seen: set[str] = set()
        self._unsorted: dict[FileVersion, float] = {}
        """When each file was noticed that may yet turn out to be part of a group."""
        self._groups: dict[str, Group] = {}
        self._grouping = Lock()
        self._under_way: set[str] = set()
        """Groups that are being screened. A late file waits for its own, or it would not find the rest."""
        self._usual = Lane()
        self._bulky = Lane()
        """Series and large files go one at a time, beside the rest: they take seconds, and much memory."""

    def run(self, stop: Event) -> None:
        finished = Event()
        lanes = [self._bulky, *[self._usual] * AT_ONCE]
        with ThreadPoolExecutor(1 + len(lanes), "folder") as pool:
            try:
                running = [pool.submit(Finder(self._root, self._notice, self._forget_missing).run, finished)]
                running += [pool.submit(lane.work) for lane in lanes]
                while not any(each.done() for each in running):
                    if stop.wait(CHECK_SECONDS):
                        break
            finally:
                finished.set()
                self._usual.close()
                self._bulky.close()
        for each in running:
            each.result()

    def _notice(self, path: str) -> None:
        if not (file := FileVersion.of(path)):
            return
        known = self._latest.get(path)
        self._seen.add(known.path if known else path)
        if file != known:
            self._latest[path] = file
            if not is_side_file(Path(path)):
                self._unsorted[file] = time.monotonic()
                self._usual.add(self._sort(file), self._settle)

    def _forget_missing(self) -> None:
        seen, self._seen = self._seen, set()
        if not seen:  # a share that is not mounted looks empty
            return
        if gone := [path for path in self._latest.copy().keys() - seen if not FileVersion.of(path)]:
            with suppress(StoreError):  # the next sweep tries again
                self._desk.store.files.forget(gone)
                for path in gone:
                    self._latest.pop(path, None)

    def _sort(self, file: FileVersion) -> Job:
        """Screen a file, or add it to its group."""
        path = Path(file.path)
        if not self._unchanged(file):
            self._unsorted.pop(file, None)
            return
        task = route(kind := kind_of(path), path, self._root)
        if kind.group is not None and task == task_for(kind):
            with self._grouping:
                if kind.key not in self._groups:
                    self._groups[kind.key] = Group()
                    self._bulky.add(self._await_group(task, kind.key, kind.files))
                self._groups[kind.key].files[file.path] = file
                self._groups[kind.key].grown = time.monotonic()
                self._unsorted.pop(file, None)
            return
        self._unsorted.pop(file, None)
        # A table that is cut short still opens, and its last number may lack a digit.
        job = self._screen(task, [file], doubtful=kind.name == "table" and _ends_mid_line(path))
        if file.size > BULKY_BYTES or kind.name in ("nifti", "zip"):
            self._bulky.add(job)
        else:
            yield from job

    def _await_group(self, task: str, key: str, whole: int | None) -> Job:
        while key in self._under_way:
            yield TICK_SECONDS
        while True:
            with self._grouping:
                if len((group := self._groups[key]).files) == whole or not self._may_grow(group):
                    del self._groups[key]
                    break
            yield TICK_SECONDS
        self._under_way.add(key)
        yield from self._screen(task, list(group.files.values()), key)
        self._under_way.remove(key)

    def _may_grow(self, group: Group) -> bool:
        """Also past its time, while a file that may be its own is being written or waits in a backlog."""
        if time.monotonic() < (due := group.grown + self._patience):
            return True
        places = set(map(_place, group.files))
        for folder in {folder for folder, _ in places}:  # a large share is rescanned only now and then
            with suppress(OSError):
                for path in folder.iterdir():
                    self._notice(str(path))
        unsorted = self._unsorted.copy().items()
        return any(noticed < due or _place(file.path) in places for file, noticed in unsorted)

    def _screen(
        self, task: str, new: list[FileVersion], key: str | None = None, doubtful: bool = False
    ) -> Job:
        may_wait = not doubtful
        if doubtful:
            yield self._patience
        while all(map(self._unchanged, new)):
            try:
                if (yield from self._commit_scans(task, new, key, may_wait)):
                    self._desk.store.files.add(new, key)
                    return
            except (DiascreenError, MemoryError) as error:
                log.error("%s The scan will be tried again.", str(error) or "Memory is short.")
                yield RETRY_SECONDS
            else:
                if may_wait and all(map(self._unchanged, new)):
                    may_wait = False
                    yield self._patience
        for file in filter(self._unchanged, new):  # they join the file that has changed
            self._usual.add(self._sort(file))

    def _commit_scans(
        self, task: str, new: list[FileVersion], key: str | None, may_wait: bool
    ) -> Generator[float, None, bool]:
        """False if a file has changed, or may yet. A late file is joined by the rest of its group."""
        earlier = filter(self._unchanged, self._desk.store.files.find(key) if key else [])
        files: dict[Source, FileVersion] = {Path(file.path): file for file in (*earlier, *new)}
        fresh = set(new)
        scans = self._desk.scans(task, list(files))
        scans = [scan for scan in scans if any(files[path] in fresh for path in scan.sources)]
        step = ROWS_A_COMMIT if all(map(_is_row, scans)) else 1
        for first in range(0, len(scans), step):
            if first:
                yield 0
            some = scans[first : first + step]
            screened = [self._desk.screen(scan, self._subject(scan), task) for scan in some]
            if not all(map(self._unchanged, {files[path] for scan in some for path in scan.sources})):
                return False
            if may_wait and _may_be_unfinished(some[0], screened[0].result):
                return False
            self._desk.commit_all(screened)
            if self._pattern and not all(each.result.patient_id for each in screened):
                log.warning("A scan has no patient. Check that the pattern matches its path.")
        return True

    def _subject(self, scan: Scan) -> Subject:
        """What all its files' paths agree on."""
        if not self._pattern:
            return Subject()
        found = {self._pattern.subject(Path(str(path)).relative_to(self._root)) for path in scan.sources}
        return found.pop() if len(found) == 1 else Subject()

    def _unchanged(self, file: FileVersion) -> bool:
        now = FileVersion.of(file.path)
        if now is None:
            self._latest.pop(file.path, None)  # if its share has dropped, it is new when that returns
        elif now != file:
            self._notice(file.path)
        return now == file


def _is_row(scan: Scan) -> bool:
    return scan.name != str(scan.sources[0])


def _may_be_unfinished(scan: Scan, result: Result) -> bool:
    """A row is not: its table has opened."""
    return result.status == "rejected" and result.reason not in BEYOND_MENDING and not _is_row(scan)


def _ends_mid_line(table: Path) -> bool:
    with suppress(OSError), table.open("rb") as file:
        if file.read(2) != b"PK":
            file.seek(-1, 2)
            return file.read() not in b"\r\n"
    return False


def _place(path: str) -> tuple[Path, str]:
    return Path(path).parent, Path(path).suffix
