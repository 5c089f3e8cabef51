"""Finding the files under a folder: by its events, and by rescans, since a network share sends no events."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from threading import Event

import watchfiles

from edge_agent.scans import is_side_file

log = logging.getLogger(__name__)

GLANCE_SECONDS = 1.0
SWEEP_SECONDS = 10.0
IDLE_CPU_SHARE = 0.003
"""Each kind of rescan is spaced out to stay under this share of a core, however large the folder grows."""


class Finder:
    """Calls `found` with the path of every file that may be new or changed, often more than once, and
    `swept` each time that it has listed every folder."""

    def __init__(self, root: Path, found: Callable[[str], None], swept: Callable[[], None]) -> None:
        self._root = str(root)
        self._found = found
        self._swept = swept
        self._listed: dict[str, int] = {}
        """Each folder, and its modification time when it was last listed."""
        self._unreadable = 0

    def run(self, stop: Event) -> None:
        due = {self._sweep: 0.0, self._glance: 0.0}
        least_gap = {self._sweep: SWEEP_SECONDS, self._glance: GLANCE_SECONDS}
        events = self._events(stop)
        while not stop.is_set():
            for rescan in due:
                if time.monotonic() >= due[rescan]:
                    started = time.thread_time()
                    rescan(stop)
                    cost = time.thread_time() - started
                    due[rescan] = time.monotonic() + max(least_gap[rescan], cost / IDLE_CPU_SHARE)
            for path in next(events, ()):
                if os.path.dirname(path) in self._listed:  # noqa: PTH120
                    self._found(path)

    def _events(self, stop: Event) -> Iterator[list[str]]:
        """The paths that changed; yields at least once a glance."""
        try:
            for changes in watchfiles.watch(
                self._root,
                watch_filter=None,
                debounce=200,
                step=100,
                stop_event=stop,
                rust_timeout=int(GLANCE_SECONDS * 1000),
                yield_on_timeout=True,
                force_polling=False,
                ignore_permission_denied=True,
            ):
                yield sorted({path for _, path in changes})
        except (OSError, RuntimeError) as error:
            # Only the error's kind: its text may hold a file name.
            log.warning("The watched folder sends no events (%s); rescans go on.", type(error).__name__)
        while not stop.wait(GLANCE_SECONDS):
            yield []

    def _glance(self, stop: Event) -> None:
        """List the folders that gained or lost an entry. This misses a file that is rewritten in place."""
        for folder, listed in list(self._listed.items()):
            try:
                changed = os.stat(folder).st_mtime_ns != listed  # noqa: PTH116
            except OSError:
                continue
            if changed:
                self._list(folder, stop)

    def _sweep(self, stop: Event) -> None:
        self._listed.clear()
        unreadable = self._list(self._root, stop)
        if unreadable > self._unreadable:
            log.warning(
                "%d watched folder(s) cannot be read. Check the share and its permissions.", unreadable
            )
        self._unreadable = unreadable
        if not unreadable and not stop.is_set():
            self._swept()

    def _list(self, top: str, stop: Event) -> int:
        """Report the files in `top` and in its unlisted subfolders, and count the unreadable folders."""
        folders, unreadable = [top], 0
        while folders and not stop.is_set():
            folder = folders.pop()
            try:
                modified = os.stat(folder).st_mtime_ns  # noqa: PTH116
                with os.scandir(folder) as listing:
                    entries = sorted((entry.path, entry.is_dir(follow_symlinks=False)) for entry in listing)
            except OSError:
                unreadable += 1
                continue
            self._listed[folder] = modified
            for path, is_folder in entries:
                if not is_folder:
                    self._found(path)
                elif path not in self._listed and not is_side_file(Path(path)):
                    folders.append(path)
        return unreadable
