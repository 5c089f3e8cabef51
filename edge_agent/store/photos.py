"""Kept scans, byte for byte as they came: one file each in HOME/photos, named by the scan's ID."""

import shutil
import sqlite3
from pathlib import Path
from threading import Lock

from edge_agent.files import write_atomically
from edge_agent.store.database import Database, StoreError

RESERVE_BYTES = 256 * 2**20
"""Left free for the database and the system. A scan that would eat into it is not taken."""
AWAITED = "awaits_review OR alert OR unassigned"
"""The results that a person has yet to look at."""

FULL = "The disk is too full for new scans. Work through the review list, or free some space."
OVER_BUDGET = "Photos that wait for a person take more than keep_photos_gb. Work through the review list."


class Photos:
    def __init__(self, database: Database, home: Path) -> None:
        self._database = database
        self._home = home
        self._folder = home / "photos"
        self._writers = [Lock() for _ in range(256)]
        """By name: a file that another thread is writing can be seen before it is safe."""

    def read(self, scan_id: str) -> bytes | None:
        """None if the scan was rejected, or has been dropped."""
        try:
            return (self._folder / scan_id).read_bytes() if self.has(scan_id) else None
        except FileNotFoundError:
            return None

    def has(self, scan_id: str) -> bool:
        with self._database.reading() as db:
            return _is_kept(db, scan_id)

    def size(self) -> int:
        with self._database.reading() as db:
            return int(db.execute("SELECT total(size) FROM photos").fetchone()[0])

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._home).free

    def is_short_of_space(self) -> bool:
        return self.free_bytes() < 1.5 * RESERVE_BYTES

    def stage(self, scan_id: str, content: bytes) -> None:
        """The slow half of `keep`, which can be done beforehand, while others have the database."""
        self.write(self._folder / scan_id, content)

    def keep(self, db: sqlite3.Connection, scan_id: str, content: bytes) -> None:
        """Within the transaction that commits the scan's result."""
        self.stage(scan_id, content)  # an earlier copy may have been dropped since it was staged
        db.execute("INSERT OR IGNORE INTO photos VALUES (?, ?)", (scan_id, len(content)))

    def write(self, file: Path, content: bytes) -> None:
        """`file` is named by its content, so one that is there is left alone."""
        try:
            with self._writers[hash(file.name) % len(self._writers)]:
                if file.exists():
                    return
                if self.free_bytes() < RESERVE_BYTES + len(content):
                    raise StoreError(FULL)
                file.parent.mkdir(exist_ok=True, mode=0o700)
                write_atomically(file, content, 0o600)
        except OSError as error:
            raise StoreError(f"Cannot write to {file.parent}: {error.strerror}. Check the disk.") from error

    def drop(self, db: sqlite3.Connection, scan_id: str) -> None:
        db.execute("DELETE FROM photos WHERE scan_id = ?", (scan_id,))
        (self._folder / scan_id).unlink(missing_ok=True)

    def trim(self, budget: int) -> str | None:
        """Drop photos that nobody waits on, oldest first, and say why if the rest still do not fit.

        Those with a second read go last, because a new backbone is tuned from them.
        """
        excess = max(self.size() - budget, 2 * RESERVE_BYTES - self.free_bytes())
        if excess > 0:
            with self._database.writing() as db:
                for kind in ("read IS NULL", "read IS NOT NULL"):
                    dropped = []
                    for scan_id, size in db.execute(
                        "SELECT scan_id, size FROM photos CROSS JOIN results USING (scan_id)"
                        f" WHERE {kind} AND NOT ({AWAITED}) ORDER BY position"
                    ):
                        if excess <= 0:
                            break
                        dropped.append(scan_id)
                        excess -= size
                    for scan_id in dropped:
                        self.drop(db, scan_id)
        if self.is_short_of_space():
            return FULL
        return OVER_BUDGET if excess > 0 else None

    def sweep(self) -> None:
        """Remove what a crash left of scans that were never committed."""
        with self._database.writing() as db:
            for file in self._folder.glob("*"):
                if not _is_kept(db, file.name):
                    file.unlink()


def _is_kept(db: sqlite3.Connection, scan_id: str) -> bool:
    return db.execute("SELECT 1 FROM photos WHERE scan_id = ?", (scan_id,)).fetchone() is not None
