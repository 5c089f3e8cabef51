"""DICOM instances that wait for the rest of their series: one file each in HOME/instances."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from edge_agent.store.database import Database
from edge_agent.store.photos import Photos

State = Literal["arriving", "sent", "screened"]
"""An instance is `arriving` until a sender of its study has said that it is done."""


class Instances:
    def __init__(self, database: Database, photos: Photos, home: Path) -> None:
        self._database = database
        self._photos = photos
        self._folder = home / "instances"

    def add(self, study: str, content: bytes) -> None:
        """The instance is on disk when this returns. Raises StoreError if it is not."""
        name = hashlib.sha256(content).hexdigest()
        with self._database.writing() as db:
            self._photos.write(self._folder / name, content)
            db.execute("INSERT OR REPLACE INTO instances VALUES (?, ?, 'arriving')", (name, study))

    def studies(self) -> list[str]:
        with self._database.reading() as db:
            return [study for (study,) in db.execute("SELECT DISTINCT study FROM instances")]

    def of(self, study: str) -> dict[Path, State]:
        with self._database.reading() as db:
            rows = db.execute("SELECT name, state FROM instances WHERE study = ?", (study,)).fetchall()
        return {self._folder / name: state for name, state in rows}

    def mark_sent(self, study: str) -> None:
        with self._database.writing() as db:
            db.execute("UPDATE instances SET state = 'sent' WHERE study = ? AND state = 'arriving'", (study,))

    def mark_screened(self, files: Iterable[Path]) -> None:
        with self._database.writing() as db:
            db.executemany(
                "UPDATE instances SET state = 'screened' WHERE name = ?", [(file.name,) for file in files]
            )

    def drop(self, study: str) -> None:
        """Unless any of it has yet to be screened."""
        with self._database.writing() as db:
            db.execute(
                "DELETE FROM instances WHERE study = :study AND NOT EXISTS"
                " (SELECT 1 FROM instances WHERE study = :study AND state != 'screened')",
                {"study": study},
            )
        self.sweep()

    def sweep(self) -> None:
        """Remove the files that were dropped, or that a crash left before they were committed."""
        with self._database.writing() as db:
            kept = {name for (name,) in db.execute("SELECT name FROM instances")}
            for file in self._folder.glob("*"):
                if file.name not in kept:
                    file.unlink()
