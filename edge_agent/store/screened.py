"""Which files have been screened, so that a restart does not screen them again."""

import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

from edge_agent.store.database import Database


class FileVersion(NamedTuple):
    """A file in one state. Its times are compared with each other, never with a clock."""

    path: str
    size: int
    modified: int
    changed: int
    """A copy can keep a file's size and modification time, but not this."""

    @classmethod
    def of(cls, path: str) -> "FileVersion | None":
        """None unless `path` is a regular file."""
        try:
            now = os.stat(path)  # noqa: PTH116
        except OSError:
            return None
        if not stat.S_ISREG(now.st_mode):
            return None
        # Some shares report the year 1601, which is beyond SQLite's integers in nanoseconds.
        return cls(path, now.st_size, now.st_mtime_ns % 2**63, now.st_ctime_ns % 2**63)


class ScreenedFiles:
    """A file is added after its results, so a crash between the two costs only a second screening."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, files: Iterable[FileVersion], group: str | None = None) -> None:
        rows = [(os.fsencode(file.path), *file[1:], group) for file in files]
        with self._database.writing() as db:
            db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", rows)

    def find(self, group: str | None = None) -> list[FileVersion]:
        """All of them, or those of one group."""
        which, values = ("WHERE grouped = ?", [group]) if group else ("", [])
        with self._database.reading() as db:
            rows = db.execute(f"SELECT path, size, modified, changed FROM files {which}", values)
            return [FileVersion(os.fsdecode(path), *rest) for path, *rest in rows]

    def forget(self, paths: Iterable[str]) -> None:
        with self._database.writing() as db:
            db.executemany("DELETE FROM files WHERE path = ?", [(os.fsencode(path),) for path in paths])
