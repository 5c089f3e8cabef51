"""Writing a site's results, reads, corrections and erasures. Each change takes the next position."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import sqlalchemy as sa

from cloud_trainer.hub.store import audit
from cloud_trainer.hub.store.tables import ERASED, amendments, embeddings, hub, images, results
from edge_agent.visits import visit_key
from edge_agent.wire.reads import case_from_proto
from edge_agent.wire.results import outcome_to_proto
from edge_agent.wire.v1 import result_pb2
from edge_agent.wire.v1.gateway_pb2 import Record
from edge_agent.wire.v1.reads_pb2 import Correction, SecondRead

_SUBJECT = ("patient_id", "accession")
_SEARCHED = (
    *_SUBJECT,
    *("status", "model", "backbone_id", "referable", "referable_score"),
    *("picked_for_review", "review_probability"),
)


@contextmanager
def editing(
    connection: sa.Connection, site: str, sender: str, scan_ids: Collection[str]
) -> Iterator["SiteEdit"]:
    """Change these scans, inside `Database.writing`. They are loaded once, and saved on the way out."""
    edit = SiteEdit(connection, site, sender, scan_ids)
    yield edit
    edit.save()


@dataclass
class _Scan:
    record: Record
    features: bytes | None
    device: str
    arrival: int


class SiteEdit:
    def __init__(self, connection: sa.Connection, site: str, sender: str, scan_ids: Collection[str]) -> None:
        self._connection, self._site, self._sender = connection, site, sender
        self._now = datetime.now(timezone.utc)
        self._position: int = connection.execute(sa.select(hub.c.last_position)).scalar_one()
        self._changed: dict[str, int] = {}
        self._audited: dict[str, list[str]] = {}
        self._scans = {
            row.scan_id: _Scan(Record.FromString(row.record), row.features, row.device, row.arrival)
            for row in connection.execute(results.select().where(self._among(results, scan_ids)))
        }
        early = amendments.select().where(self._among(amendments, scan_ids), amendments.c.stands)
        self._standing = {(row.scan_id, row.kind): row.message for row in connection.execute(early)}

    def record(self, scan_id: str) -> Record | None:
        return self._scans[scan_id].record if scan_id in self._scans else None

    def add(self, message: result_pb2.Result) -> None:
        """A scan's first graded result stands, and until there is one its first does."""
        earlier, ok = self.record(message.scan_id), result_pb2.STATUS_OK
        if earlier and (earlier.erased or earlier.result.status == ok or message.status != ok):
            return
        record = Record(result=message, amended=bool(earlier and earlier.amended))
        record.received_at.FromDatetime(self._now)
        record.result.site, record.result.device = self._site, self._sender
        record.result.ClearField("features")
        record.result.DiscardUnknownFields()
        self._scans[message.scan_id] = _Scan(record, message.features or None, self._sender, self._next())
        self._changed[message.scan_id] = self._position
        self._apply_standing(record)

    def amend(self, message: SecondRead | Correction, item_id: str | None = None) -> None:
        """The latest stands. A device's items, which have an ID, may come twice or out of order."""
        scan_id, kind = message.scan_id, "read" if isinstance(message, SecondRead) else "correction"
        record = self.record(scan_id)
        if record and record.erased:
            return
        if record and isinstance(message, SecondRead) and message.task != record.result.task:
            raise ValueError("the read is of another task than the scan")
        same = sa.and_(self._among(amendments, [scan_id]), amendments.c.kind == kind)
        sent = sa.select(amendments.c.item_id, amendments.c.revision).where(same)
        revisions = dict(self._connection.execute(sent.where(amendments.c.sender == self._sender)).all())
        if item_id and item_id in revisions:
            return
        stands = not item_id or message.revision >= max(revisions.values(), default=0)
        content = message.SerializeToString()
        if stands:
            forgotten = {"message": None, "patient_id": None} if kind == "correction" else {}
            self._connection.execute(amendments.update().where(same).values(stands=False, **forgotten))
            self._standing[scan_id, kind] = content
        self._connection.execute(
            amendments.insert(),
            {
                "position": self._next(),
                "received_at": self._now,
                "site": self._site,
                "scan_id": scan_id,
                "kind": kind,
                "sender": self._sender,
                "item_id": item_id,
                "revision": message.revision,
                "stands": stands,
                "patient_id": message.patient_id if stands and isinstance(message, Correction) else None,
                "message": content if stands or kind == "read" else None,
            },
        )
        self._audited.setdefault("second-read" if kind == "read" else "correct", []).append(scan_id)
        if record and stands:
            record.amended = record.HasField("read")
            self._apply_standing(record)
            self._changed[scan_id] = self._position

    def erase(self, scan_id: str) -> None:
        known = self._scans.get(scan_id)
        task = known.record.result.task if known else ""
        record = Record(result=result_pb2.Result(site=self._site, scan_id=scan_id, task=task), erased=True)
        record.received_at.FromDatetime(self._now)
        self._scans[scan_id] = _Scan(record, None, known.device if known else "", self._next())
        self._changed[scan_id] = self._position
        for table in (amendments, embeddings, images):
            self._connection.execute(table.delete().where(self._among(table, [scan_id])))
        # For `images.sweep`, and even with no image on record: one may have come since a restored backup.
        self._connection.execute(images.insert().values(site=self._site, scan_id=scan_id))
        self._audited.setdefault("erase", []).append(scan_id)

    def save(self) -> None:
        if self._changed:
            self._connection.execute(results.delete().where(self._among(results, self._changed)))
            self._connection.execute(results.insert(), [self._row(scan_id) for scan_id in self._changed])
        self._connection.execute(hub.update().values(last_position=self._position))
        for action, scan_ids in self._audited.items():
            audit.note(self._connection, self._sender, action, self._site, scan_ids)

    def _apply_standing(self, record: Record) -> None:
        result = record.result
        if content := self._standing.get((result.scan_id, "read")):
            read = SecondRead.FromString(content)
            if read.task == result.task:  # one that came before its result could not be checked
                record.read.CopyFrom(read)
        if content := self._standing.get((result.scan_id, "correction")):
            # In place: a scan must not go on naming a patient whose erasure would not find it.
            correction = Correction.FromString(content)
            record.corrected_by, result.eye = correction.author, correction.eye
            for name in _SUBJECT:
                result.ClearField(name)  # type: ignore[arg-type]
                if value := getattr(correction, name):
                    setattr(result, name, value)

    def _row(self, scan_id: str) -> dict[str, Any]:
        scan = self._scans[scan_id]
        record = scan.record
        record.changed_at.FromDatetime(self._now)
        row: dict[str, Any] = dict.fromkeys(results.c.keys()) | {"outcome": ERASED}
        if not record.erased:
            case = case_from_proto(record)
            record.outcome = outcome_to_proto(case.outcome)
            row |= {name: getattr(case.result, name) for name in _SEARCHED} | {
                "visit": hashlib.sha256(repr(visit_key(case.result)).encode()).hexdigest()[:32],
                "outcome": case.outcome,
                "read_label": record.read.label or None,
                "corrected_by": record.corrected_by or None,
            }
        return row | {
            "position": self._changed[scan_id],
            "arrival": scan.arrival,
            "received_at": record.received_at.ToDatetime(timezone.utc),
            "changed_at": self._now,
            "site": self._site,
            "scan_id": scan_id,
            "device": scan.device,
            "task": record.result.task,
            "record": record.SerializeToString(),
            "features": scan.features,
        }

    def _next(self) -> int:
        self._position += 1
        return self._position

    def _among(self, table: sa.Table, scan_ids: Collection[str]) -> sa.ColumnElement[bool]:
        return sa.and_(table.c.site == self._site, table.c.scan_id.in_(list(scan_ids)))
