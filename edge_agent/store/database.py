"""The SQLite file: its schema, and transactions that survive a power cut."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

from edge_agent.errors import DiascreenError

BUSY_SECONDS = 10

# One entry a schema version. Append only: devices in the field hold every earlier one.
MIGRATIONS = [
    """
    CREATE TABLE results (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        scan_id TEXT NOT NULL UNIQUE,
        fields TEXT NOT NULL,
        features BLOB,
        correction TEXT,
        read TEXT,
        visit TEXT,
        patient_id TEXT,
        unassigned INTEGER NOT NULL DEFAULT 0,
        awaits_review INTEGER NOT NULL DEFAULT 0,
        alert INTEGER NOT NULL DEFAULT 0,
        acknowledged_by TEXT
    );
    CREATE INDEX results_by_visit ON results (visit, position);
    CREATE INDEX results_by_patient ON results (patient_id COLLATE NOCASE, position);
    CREATE INDEX results_unassigned ON results (position) WHERE unassigned;
    CREATE INDEX results_to_review ON results (position) WHERE awaits_review;
    CREATE INDEX results_alerting ON results (position) WHERE alert;
    CREATE TABLE photos (scan_id TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE reports (
        scan_id TEXT PRIMARY KEY,
        evidence TEXT NOT NULL,
        revision INTEGER NOT NULL DEFAULT 1,
        sent INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX reports_unsent ON reports (scan_id) WHERE sent < revision;
    CREATE TABLE files (
        path BLOB PRIMARY KEY,
        size INTEGER NOT NULL,
        modified INTEGER NOT NULL,
        changed INTEGER NOT NULL,
        grouped TEXT
    ) WITHOUT ROWID;
    CREATE INDEX files_by_group ON files (grouped) WHERE grouped IS NOT NULL;
    CREATE TABLE instances (name TEXT PRIMARY KEY, study TEXT NOT NULL, state TEXT NOT NULL) WITHOUT ROWID;
    CREATE INDEX instances_by_study ON instances (study);
    CREATE TABLE outbox (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        item_id TEXT NOT NULL UNIQUE,
        scan_id TEXT NOT NULL,
        item BLOB NOT NULL,
        state TEXT NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'acknowledged', 'refused')),
        acknowledged_at REAL,
        refusal TEXT
    );
    CREATE INDEX outbox_by_state ON outbox (state, position);
    CREATE INDEX outbox_by_scan ON outbox (scan_id);
    CREATE INDEX outbox_by_age ON outbox (acknowledged_at) WHERE acknowledged_at IS NOT NULL;
    CREATE TABLE notes (topic TEXT PRIMARY KEY, note TEXT NOT NULL);
    CREATE TABLE delivery (hub_epoch TEXT, connected_seconds REAL NOT NULL);
    INSERT INTO delivery VALUES (NULL, 0)
    """,
]


class StoreError(DiascreenError):
    """The device's database cannot be read or written."""


class Database:
    """One connection, which threads take in turn."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = Lock()
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not path.exists():
            path.touch(mode=0o600)  # it holds patient IDs; SQLite gives its journal the same mode
        with self._explained():
            self._db = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            self._db.execute("PRAGMA secure_delete = ON")  # an erased patient must not linger in free pages
        self._migrate()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            yield self._db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self.reading() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def close(self) -> None:
        with self.reading() as db:
            db.close()

    def _migrate(self) -> None:
        with self.reading() as db:
            if _version(db) == len(MIGRATIONS):
                return
        with self.writing() as db:
            version = _version(db)
            if version > len(MIGRATIONS):
                raise StoreError(f"{self._path} was written by a newer Diascreen. Upgrade to open it.")
            for migration in MIGRATIONS[version:]:
                for statement in migration.split(";"):  # executescript would end the transaction
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StoreError(
                f"Cannot use {self._path}: {error}. Check that the disk is sound, writable and not full."
            ) from error


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])
