"""Results as people see them: corrected, read a second time, grouped into visits and waiting in lists."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any, Literal, get_args

from edge_agent.errors import DiascreenError
from edge_agent.reads import Case, Correction, SecondRead
from edge_agent.result import Result
from edge_agent.store.database import Database
from edge_agent.store.outbox import enqueue
from edge_agent.store.reports import amend_report
from edge_agent.visits import Visit, visit_key
from edge_agent.wire.reads import correction_to_proto, read_to_proto
from edge_agent.wire.v1.uplink_pb2 import Item

Waiting = Literal["alert", "unassigned", "awaits_review"]
"""A list of scans that wait for a person. An alert is an urgent scan that nobody has acknowledged."""

PAGE = 500
RECENT = 5000
LATEST = 2**62
_CASE = "fields, features, correction, read"


class Cases:
    def __init__(self, database: Database) -> None:
        self._database = database

    def __iter__(self) -> Iterator[Case]:
        """In commit order. Read in pages, so that a slow reader holds no lock."""
        position = 0
        while rows := self._rows("position > ? ORDER BY position LIMIT ?", position, PAGE):
            position = rows[-1][0]
            yield from (_restore(*row[1:]) for row in rows)

    def find(self, scan_id: str) -> Case | None:
        with self._database.reading() as db:
            return load_case(db, scan_id)

    def visit_of(self, scan_id: str) -> Visit | None:
        rows = self._rows("visit = (SELECT visit FROM results WHERE scan_id = ?) ORDER BY position", scan_id)
        return Visit(tuple(_restore(*row[1:]) for row in rows)) if rows else None

    def visits(self, limit: int, before: int = LATEST, patient_id: str | None = None) -> dict[int, Visit]:
        """Visits by the position of their last scan, latest first."""
        whose, values = ("AND patient_id = ? COLLATE NOCASE", [patient_id]) if patient_id else ("", [])
        with self._database.reading() as db:
            last = db.execute(
                f"SELECT position, scan_id FROM results AS this WHERE position < ? {whose} AND position ="
                " (SELECT max(position) FROM results WHERE visit = this.visit)"
                " ORDER BY position DESC LIMIT ?",
                (before, *values, limit),
            ).fetchall()
        return {position: visit for position, scan_id in last if (visit := self.visit_of(scan_id))}

    def waiting(self, which: Waiting, limit: int, *, newest: bool = False) -> list[Case]:
        rows = self._rows(f"{which} ORDER BY position {'DESC' if newest else ''} LIMIT ?", limit)
        return [_restore(*row[1:]) for row in rows]

    def recent(self, task: str, limit: int) -> list[Case]:
        """The task's latest among the last RECENT scans, so that a rare task costs no search of them all."""
        lately = "position > (SELECT max(position) FROM results) - ? AND json_extract(fields, '$.task') = ?"
        rows = self._rows(f"{lately} ORDER BY position DESC LIMIT ?", RECENT, task, limit)
        return [_restore(*row[1:]) for row in rows]

    def counts(self) -> dict[str, int]:
        with self._database.reading() as db:
            return {
                which: db.execute(f"SELECT count(*) FROM results WHERE {which}").fetchone()[0]
                for which in get_args(Waiting)
            }

    def acknowledge(self, scan_ids: Collection[str], name: str) -> None:
        with self._database.writing() as db:
            db.executemany(
                "UPDATE results SET alert = 0, acknowledged_by = ? WHERE scan_id = ? AND alert",
                [(name, scan_id) for scan_id in scan_ids],
            )

    def acknowledged_by(self, scan_id: str) -> str | None:
        with self._database.reading() as db:
            row = db.execute("SELECT acknowledged_by FROM results WHERE scan_id = ?", (scan_id,)).fetchone()
        return row[0] if row else None

    def add_read(self, read: SecondRead) -> None:
        """Keep and queue a read. Raises ValueError if a hub would refuse it."""
        with self._amending(read.scan_id) as db:
            enqueue(db, read.scan_id, Item(read=read_to_proto(read)))
            db.execute("UPDATE results SET read = ? WHERE scan_id = ?", (dump(read), read.scan_id))

    def correct(self, correction: Correction) -> None:
        """As `add_read`, for a correction."""
        scan_id = correction.scan_id
        with self._amending(scan_id) as db:
            enqueue(db, scan_id, Item(correction=correction_to_proto(correction)))
            db.execute("UPDATE results SET correction = ? WHERE scan_id = ?", (dump(correction), scan_id))

    @contextmanager
    def _amending(self, scan_id: str) -> Iterator[sqlite3.Connection]:
        with self._database.writing() as db:
            if not (before := load_case(db, scan_id)):
                raise DiascreenError("This device has no such scan.")
            yield db
            index_case(db, scan_id, before)
            amend_report(db, scan_id)

    def _rows(self, condition: str, *values: object) -> list[Any]:
        with self._database.reading() as db:
            return db.execute(f"SELECT position, {_CASE} FROM results WHERE {condition}", values).fetchall()


def load_case(db: sqlite3.Connection, scan_id: str) -> Case | None:
    row = db.execute(f"SELECT {_CASE} FROM results WHERE scan_id = ?", (scan_id,)).fetchone()
    return _restore(*row) if row else None


def index_case(db: sqlite3.Connection, scan_id: str, before: Case | None) -> None:
    """Put a scan that is new or has changed in its visit and its lists."""
    case = load_case(db, scan_id)
    assert case
    result, urgent = case.result, case.outcome == "urgent"
    # A device has one site, which its results from before enrolment lack.
    visit = json.dumps(visit_key(replace(result, site=None)), default=str)
    unassigned = not result.patient_id and result.status != "rejected"
    db.execute(
        "UPDATE results SET visit = ?, patient_id = ?, unassigned = ?, awaits_review = ? WHERE scan_id = ?",
        (visit, result.patient_id, unassigned, case.awaits_review, scan_id),
    )
    # An acknowledgement holds only while the same patient is urgent.
    if not (
        urgent and before and (before.outcome, before.result.patient_id) == ("urgent", result.patient_id)
    ):
        db.execute(
            "UPDATE results SET alert = ?, acknowledged_by = NULL WHERE scan_id = ?", (urgent, scan_id)
        )


def dump(record: SecondRead | Correction) -> str:
    return json.dumps(asdict(record), default=datetime.isoformat)


def _load(text: str, time: str) -> dict[str, Any]:
    values: dict[str, Any] = json.loads(text)
    return values | {time: values[time] and datetime.fromisoformat(values[time])}


def _restore(fields: str, features: bytes | None, correction: str | None, read: str | None) -> Case:
    result = Result(**_load(fields, "screened_at"), features=features)
    return Case(
        Correction(**json.loads(correction)).apply(result) if correction else result,
        SecondRead(**_load(read, "read_at")) if read else None,
    )
