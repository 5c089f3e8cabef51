"""Which files have been screened, so that a restart does not screen them again."""

import os
import sqlite3
import stat
from typing import NamedTuple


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


def mark_screened(db: sqlite3.Connection, file: FileVersion) -> None:
    db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", (os.fsencode(file.path), *file[1:]))


def list_screened(db: sqlite3.Connection) -> list[FileVersion]:
    return [FileVersion(os.fsdecode(path), *rest) for path, *rest in db.execute("SELECT * FROM files")]
