"""The outbox for the PACS. A report is queued with its result, and again whenever that is amended."""

import json
import sqlite3
from typing import NamedTuple

from edge_agent.store.database import Database

Evidence = dict[str, str]
"""The tags that tie a report to its image, by keyword. They go to the PACS and nowhere else."""


class Report(NamedTuple):
    scan_id: str
    evidence: Evidence
    revision: int
    sent: int
    """The last revision that the PACS took, or 0."""


def queue_report(db: sqlite3.Connection, scan_id: str, evidence: Evidence) -> None:
    amend_report(db, scan_id)
    db.execute(
        "INSERT OR IGNORE INTO reports (scan_id, evidence) VALUES (?, ?)", (scan_id, json.dumps(evidence))
    )


def amend_report(db: sqlite3.Connection, scan_id: str) -> None:
    db.execute("UPDATE reports SET revision = revision + 1 WHERE scan_id = ?", (scan_id,))


class Reports:
    def __init__(self, database: Database) -> None:
        self._database = database

    def pending(self, limit: int, after: str = "") -> list[Report]:
        """In the order of their scans' IDs."""
        with self._database.reading() as db:
            rows = db.execute(
                "SELECT scan_id, evidence, revision, sent FROM reports"
                " WHERE sent < revision AND scan_id > ? ORDER BY scan_id LIMIT ?",
                (after, limit),
            ).fetchall()
        return [Report(scan_id, json.loads(evidence), *rest) for scan_id, evidence, *rest in rows]

    def settle(self, report: Report) -> None:
        with self._database.writing() as db:
            db.execute("UPDATE reports SET sent = ? WHERE scan_id = ?", (report.revision, report.scan_id))

    def count(self) -> int:
        with self._database.reading() as db:
            return int(db.execute("SELECT count(*) FROM reports WHERE sent < revision").fetchone()[0])
