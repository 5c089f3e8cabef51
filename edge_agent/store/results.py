"""A home's results. Each is committed with its outbox item, so neither exists without the other."""

import json
import sqlite3
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from edge_agent.errors import DiascreenError
from edge_agent.footprint import side_by_side
from edge_agent.result import NO_MODEL, Result
from edge_agent.store.amended import Amended
from edge_agent.store.cases import Cases, index_case, load_case
from edge_agent.store.database import Database
from edge_agent.store.instances import Instances
from edge_agent.store.outbox import Outbox, enqueue
from edge_agent.store.photos import AWAITED, Photos
from edge_agent.store.reports import Evidence, Reports, queue_report
from edge_agent.store.screened import ScreenedFiles
from edge_agent.wire.results import result_to_proto
from edge_agent.wire.v1.uplink_pb2 import Item

DATABASE = "agent.db"
_SITE = "site"
_WRITERS = 8


class Entry(NamedTuple):
    result: Result
    content: bytes | None
    evidence: Evidence | None


@dataclass
class _Arrival:
    entries: Sequence[Entry]
    standing: list[Result] = field(default_factory=list)
    """Filled once they are on disk."""


class Store:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._database = Database(home / DATABASE)
        self.outbox = Outbox(self._database)
        self.cases = Cases(self._database)
        self.photos = Photos(self._database, home)
        self.amended = Amended(self._database, self.photos)
        self.reports = Reports(self._database)
        self.files = ScreenedFiles(self._database)
        self.instances = Instances(self._database, self.photos, home)
        self._arrivals: deque[_Arrival] = deque()
        self._committing = Lock()

    @classmethod
    def find(cls, home: Path) -> "Store | None":
        """None if no agent has run in `home`."""
        return cls(home) if (home / DATABASE).exists() else None

    def check_site(self, site: str) -> None:
        """Raises DiascreenError if the store is another site's: its results would go up as this one's."""
        if (own := self.notes().get(_SITE, site)) != site:
            raise DiascreenError(
                f"{self._home} holds the results of site {own}, and cannot send as {site}. Enrol it at {own} "
                f"again; or, to move the device, stop the agent, keep that folder, and start a new home."
            )

    def keep_to(self, site: str) -> None:
        """Make the store this site's for good. Raises DiascreenError if it is another's."""
        self.check_site(site)
        if _SITE not in self.notes():
            self.note(_SITE, site)

    def commit(
        self, result: Result, content: bytes | None = None, evidence: Evidence | None = None
    ) -> Result:
        """Return the result that stands for the scan: its first graded one, or else a model's first.

        `content` is the scan, to keep. With `evidence`, a report is queued for the PACS.
        """
        return self.commit_all([Entry(result, content, evidence)])[0]

    def commit_all(self, entries: Sequence[Entry]) -> list[Result]:
        """As `commit` for each in turn, but all or none."""
        kept = [(entry.result.scan_id, entry.content) for entry in entries if entry.content]
        list(side_by_side(lambda photo: self.photos.stage(*photo), kept, _WRITERS))
        self._arrivals.append(own := _Arrival(entries))
        # Whoever comes first commits all that have come meanwhile, with one wait for the disk.
        with self._committing:
            together = [] if own.standing else [self._arrivals.popleft() for _ in range(len(self._arrivals))]
            if any(each is not own for each in together):
                with suppress(Exception):  # each then tries alone, and meets only its own fault
                    self._commit(together)
            if not own.standing:
                self._commit([own])
        return own.standing

    def _commit(self, arrivals: list[_Arrival]) -> None:
        with self._database.writing() as db:
            standing = [[self._add(db, *entry) for entry in each.entries] for each in arrivals]
        for each, results in zip(arrivals, standing, strict=True):
            each.standing = results

    def _add(
        self, db: sqlite3.Connection, result: Result, content: bytes | None, evidence: Evidence | None
    ) -> Result:
        if content:  # even for a scan that has a result: its sender is told that it is safe
            self.photos.keep(db, result.scan_id, content)
        earlier = load_case(db, result.scan_id)
        if earlier and _rank(earlier.result) >= _rank(result):
            return earlier.result
        db.execute(
            "INSERT OR REPLACE INTO results (scan_id, fields, features, correction, read)"
            " SELECT ?, ?, ?, max(correction), max(read) FROM results WHERE scan_id = ?",
            (result.scan_id, json.dumps(result.to_json()), result.features, result.scan_id),
        )
        index_case(db, result.scan_id, None)
        enqueue(db, result.scan_id, Item(result=result_to_proto(result)))
        if evidence:
            queue_report(db, result.scan_id, evidence)
        return result

    def results(self) -> Iterator[Result]:
        """What the model said of each scan, in commit order, with any correction applied."""
        return (case.result for case in self.cases)

    def drop_results(self, keep: int) -> None:
        """Drop what is older than the last `keep` results, unless anything or anyone waits on it."""
        with self._database.writing() as db:
            dropped = db.execute(
                "SELECT scan_id FROM results WHERE position <= (SELECT max(position) FROM results) - ?"
                f" AND NOT ({AWAITED}) AND scan_id NOT IN (SELECT scan_id FROM reports WHERE sent < revision)"
                " AND NOT EXISTS (SELECT 1 FROM outbox INDEXED BY outbox_by_scan"
                " WHERE outbox.scan_id = results.scan_id AND state != 'acknowledged')",
                (keep,),
            ).fetchall()
            for (scan_id,) in dropped:
                self.photos.drop(db, scan_id)
            for table in ("results", "reports"):
                db.executemany(f"DELETE FROM {table} WHERE scan_id = ?", dropped)

    def changes(self) -> int:
        """A number that differs after each write through this object."""
        with self._database.reading() as db:
            return db.total_changes

    def count(self) -> int:
        with self._database.reading() as db:
            return int(db.execute("SELECT count(*) FROM results").fetchone()[0])

    def note(self, topic: str, note: str) -> None:
        """Leave the running agent's latest word on a topic, for `status` to show."""
        with self._database.writing() as db:
            db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (topic, note))

    def notes(self) -> dict[str, str]:
        with self._database.reading() as db:
            return dict(db.execute("SELECT topic, note FROM notes"))

    def close(self) -> None:
        self._database.close()


def _rank(result: Result) -> tuple[bool, bool]:
    return result.status == "ok", result.model != NO_MODEL
