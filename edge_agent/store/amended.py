"""Taking in a scan's record as the hub has it, so that the device agrees with every gateway."""

import sqlite3
from collections.abc import Sequence

from edge_agent.errors import DiascreenError
from edge_agent.reads import Case, Correction, SecondRead
from edge_agent.store.cases import dump, index_case, load_case
from edge_agent.store.database import Database
from edge_agent.store.photos import Photos
from edge_agent.store.reports import amend_report
from edge_agent.wire.reads import read_from_proto
from edge_agent.wire.results import EYES
from edge_agent.wire.v1.gateway_pb2 import Record


class Amended:
    def __init__(self, database: Database, photos: Photos) -> None:
        self._database = database
        self._photos = photos

    def take(self, records: Sequence[Record]) -> bool:
        """False if one was put off: the hub has yet to get a change made here, which will stand."""
        if not records:
            return True
        try:
            with self._database.writing() as db:
                taken = [self._take(db, record) for record in records]
        except ValueError as error:
            raise DiascreenError(f"The hub has a change that is unknown here: {error}. Upgrade.") from error
        if any(record.erased for record in records):
            with self._database.reading() as db:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or the journal would keep the erased rows
        return all(taken)

    def _take(self, db: sqlite3.Connection, record: Record) -> bool:
        scan_id = record.result.scan_id
        if not (before := load_case(db, scan_id)):
            return True
        if record.erased:
            self._photos.drop(db, scan_id)
            for table in ("results", "reports", "outbox"):
                db.execute(f"DELETE FROM {table} WHERE scan_id = ?", (scan_id,))
            return True
        if not (changes := _changes(before, record)):
            return True
        waiting = "SELECT 1 FROM outbox INDEXED BY outbox_by_scan WHERE scan_id = ? AND state = 'pending'"
        if db.execute(waiting, (scan_id,)).fetchone():
            return False
        for column, change in changes.items():
            db.execute(f"UPDATE results SET {column} = ? WHERE scan_id = ?", (dump(change), scan_id))
        index_case(db, scan_id, before)
        amend_report(db, scan_id)
        return True


def _changes(case: Case, record: Record) -> dict[str, SecondRead | Correction]:
    changes: dict[str, SecondRead | Correction] = {}
    known = case.read and (case.read.label, case.read.reader)
    if record.HasField("read") and (record.read.label, record.read.reader) != known:
        changes["read"] = read_from_proto(record.read)
    if record.corrected_by:
        correction = Correction(
            scan_id=record.result.scan_id,
            patient_id=record.result.patient_id or None,
            accession=record.result.accession or None,
            eye=EYES.get(record.result.eye),
            author=record.corrected_by,
        )
        if correction.apply(case.result) != case.result:
            changes["correction"] = correction
    return changes
