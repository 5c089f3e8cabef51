"""Writing results, reads, corrections and erasures. Each change takes the next position."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, NamedTuple

import sqlalchemy as sa
from google.protobuf.timestamp_pb2 import Timestamp

from cloud_trainer.hub.store import audit
from cloud_trainer.hub.store.tables import ERASED, amendments, embeddings, hub, images, results
from edge_agent.reads import Case
from edge_agent.result import Result
from edge_agent.visits import visit_key
from edge_agent.wire.reads import read_from_proto
from edge_agent.wire.results import check_limits, outcome_to_proto, result_from_proto
from edge_agent.wire.v1 import result_pb2
from edge_agent.wire.v1.gateway_pb2 import Record
from edge_agent.wire.v1.reads_pb2 import Correction, SecondRead
from edge_agent.wire.v1.uplink_pb2 import Item

_SUBJECT = ("patient_id", "accession")
_SEARCHED = (
    *_SUBJECT,
    *("status", "model", "backbone_id", "referable", "referable_score"),
    *("picked_for_review", "review_probability"),
)
_BLANK: dict[str, Any] = dict.fromkeys(results.c.keys()) | {"outcome": ERASED}

Key = tuple[str, str]
"""A site, and a scan's ID."""


class Author(NamedTuple):
    """A member, at the site whose scans it changes."""

    site: str
    name: str


@dataclass(slots=True)
class Scan:
    record: Record
    features: bytes | None
    device: str
    arrival: int = 0
    received_at: datetime | None = None
    result: Result | None = None
    """The record's, kept so that it is parsed once."""

    @classmethod
    def sent(cls, author: Author, message: result_pb2.Result) -> "Scan":
        """Raises ValueError if it must be refused. This needs no transaction, so no writer waits on it."""
        check_limits(message)
        record = Record(result=message)
        kept = record.result
        kept.site, kept.device = author
        kept.ClearField("features")
        kept.DiscardUnknownFields()
        return cls(record, message.features or None, author.name, result=result_from_proto(kept))


@contextmanager
def editing(connection: sa.Connection, scan_ids: Iterable[str]) -> Iterator["Edit"]:
    """Change these scans, inside `Database.writing`. They are loaded once, and saved on the way out."""
    edit = Edit(connection, list(scan_ids))
    yield edit
    edit.save()


class Edit:
    def __init__(self, connection: sa.Connection, scan_ids: list[str]) -> None:
        self._connection = connection
        self._now, self._stamp = datetime.now(timezone.utc), Timestamp()
        self._stamp.FromDatetime(self._now)
        self._position: int = connection.execute(sa.select(hub.c.last_position)).scalar_one()
        self._changed: dict[Key, int] = {}
        self._audited: dict[tuple[Author, str], list[str]] = {}
        self._scans: dict[Key, Scan] = {}
        self._stored_at: dict[Key, int] = {}
        for row in connection.execute(results.select().where(results.c.scan_id.in_(scan_ids))):
            key, record = (row.site, row.scan_id), Record.FromString(row.record)
            self._scans[key] = Scan(record, row.features, row.device, row.arrival, row.received_at)
            self._stored_at[key] = row.position
        early = amendments.select().where(amendments.c.scan_id.in_(scan_ids), amendments.c.stands)
        self._standing = {((r.site, r.scan_id), r.kind): r.message for r in connection.execute(early)}

    def record(self, key: Key) -> Record | None:
        return self._scans[key].record if key in self._scans else None

    def add(self, scan: Scan) -> None:
        """A scan's first graded result stands, and until there is one its first does."""
        message, ok = scan.record.result, result_pb2.STATUS_OK
        key = message.site, message.scan_id
        if earlier := self.record(key):
            if earlier.erased or earlier.result.status == ok or message.status != ok:
                return
            scan.record.amended = earlier.amended
        self._replace(key, scan)
        self._apply_standing(key)

    def amend(self, author: Author, message: SecondRead | Correction, item: Item | None = None) -> None:
        """The latest stands. A device's comes in an `item`, maybe twice or after one that supersedes it."""
        key = author.site, message.scan_id
        kind = "read" if isinstance(message, SecondRead) else "correction"
        record = self.record(key)
        if record and record.erased:
            return
        if record and isinstance(message, SecondRead) and message.task != record.result.task:
            raise ValueError("the read is of another task than the scan")
        same = sa.and_(_of(amendments, key), amendments.c.kind == kind)
        sent = sa.select(amendments.c.item_id, amendments.c.supersedes).where(same)
        known = dict(self._connection.execute(sent.where(amendments.c.sender == author.name)).all())
        if item and item.id in known:
            return
        stands = not item or not any(item.id in superseded for superseded in known.values())
        content = message.SerializeToString()
        if stands:
            if (key, kind) in self._standing:
                forgotten = {"message": None, "patient_id": None} if kind == "correction" else {}
                self._connection.execute(amendments.update().where(same).values(stands=False, **forgotten))
            self._standing[key, kind] = content
        self._connection.execute(
            amendments.insert(),
            {
                "position": self._next(),
                "received_at": self._now,
                "site": author.site,
                "scan_id": message.scan_id,
                "kind": kind,
                "sender": author.name,
                "item_id": item.id if item else None,
                "supersedes": list(item.supersedes) if item else [],
                "stands": stands,
                "patient_id": message.patient_id if stands and isinstance(message, Correction) else None,
                "message": content if stands or kind == "read" else None,
            },
        )
        action = "second-read" if kind == "read" else "correct"
        self._audited.setdefault((author, action), []).append(message.scan_id)
        if record and stands:
            record.amended = record.HasField("read")
            self._apply_standing(key)
            self._changed[key] = self._position

    def erase(self, author: Author, scan_id: str) -> None:
        key = author.site, scan_id
        known = self._scans.get(key)
        task = known.record.result.task if known else ""
        record = Record(result=result_pb2.Result(site=author.site, scan_id=scan_id, task=task), erased=True)
        self._replace(key, Scan(record, None, known.device if known else ""))
        for table in (amendments, embeddings, images):
            self._connection.execute(table.delete().where(_of(table, key)))
        # For `images.sweep`, and even with no image on record: one may have come since a restored backup.
        self._connection.execute(images.insert().values(site=author.site, scan_id=scan_id))
        self._audited.setdefault((author, "erase"), []).append(scan_id)

    def save(self) -> None:
        if moved := [position for key, position in self._stored_at.items() if key in self._changed]:
            self._connection.execute(results.delete().where(results.c.position.in_(moved)))
        if self._changed:
            self._connection.execute(results.insert(), [self._row(key) for key in self._changed])
        self._connection.execute(hub.update(), {"last_position": self._position})
        for (author, action), scan_ids in self._audited.items():
            audit.note(self._connection, author.name, action, author.site, scan_ids)

    def _replace(self, key: Key, scan: Scan) -> None:
        scan.record.received_at.CopyFrom(self._stamp)
        scan.received_at, scan.arrival = self._now, self._next()
        self._scans[key], self._changed[key] = scan, scan.arrival

    def _apply_standing(self, key: Key) -> None:
        scan = self._scans[key]
        if content := self._standing.get((key, "read")):
            read = SecondRead.FromString(content)
            if read.task == scan.record.result.task:  # one that came before its result could not be checked
                scan.record.read.CopyFrom(read)
        if content := self._standing.get((key, "correction")):
            # In place: a scan must not go on naming a patient whose erasure would not find it.
            correction, result, scan.result = Correction.FromString(content), scan.record.result, None
            scan.record.corrected_by, result.eye = correction.author, correction.eye
            for name in _SUBJECT:
                result.ClearField(name)  # type: ignore[arg-type]
                if value := getattr(correction, name):
                    setattr(result, name, value)

    def _row(self, key: Key) -> dict[str, Any]:
        scan, row = self._scans[key], _BLANK.copy()
        record = scan.record
        record.changed_at.CopyFrom(self._stamp)
        if not record.erased:
            result = scan.result or result_from_proto(record.result)
            read = read_from_proto(record.read) if record.HasField("read") else None
            outcome = Case(result, read).outcome
            record.outcome = outcome_to_proto(outcome)
            for name in _SEARCHED:
                row[name] = getattr(result, name)
            row.update(
                visit=hashlib.sha256(repr(visit_key(result)).encode()).hexdigest()[:32],
                outcome=outcome,
                read_label=read and read.label,
                corrected_by=record.corrected_by or None,
            )
        row.update(
            position=self._changed[key],
            arrival=scan.arrival,
            received_at=scan.received_at,
            changed_at=self._now,
            site=key[0],
            scan_id=key[1],
            device=scan.device,
            task=record.result.task,
            record=record.SerializeToString(),
            features=scan.features,
        )
        return row

    def _next(self) -> int:
        self._position += 1
        return self._position


def _of(table: sa.Table, key: Key) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.site == key[0], table.c.scan_id == key[1])
