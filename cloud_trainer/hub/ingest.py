"""Batches in, receipts out: the same for gRPC and either broker."""

import logging
from collections.abc import Sequence
from datetime import datetime, timezone

import sqlalchemy as sa

from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.results import Author, Scan, editing
from cloud_trainer.hub.store.tables import members
from edge_agent.wire.limits import MAX_ID_LENGTH, MAX_SUPERSEDED
from edge_agent.wire.reads import correction_from_proto, read_from_proto, status_from_proto
from edge_agent.wire.v1.reads_pb2 import Correction, SecondRead
from edge_agent.wire.v1.uplink_pb2 import Batch, Item, Receipt, StatusReport

log = logging.getLogger(__name__)

_Body = Scan | SecondRead | Correction | StatusReport
_Sound = list[tuple[Author, Item, _Body, Receipt]]


def ingest(database: Database, site: str, device: str, batch: Batch) -> Receipt:
    return ingest_together(database, [(Author(site, device), batch)])[0]


def ingest_together(database: Database, batches: Sequence[tuple[Author, Batch]]) -> list[Receipt]:
    """Commit the sound items in one transaction, and refuse the others. A failed commit raises."""
    # Read before the commit: were the epoch to change in between, the device would resend, not forget.
    epoch = database.state().epoch
    receipts = [Receipt(epoch=epoch) for _ in batches]
    sound: _Sound = []
    for (author, batch), receipt in zip(batches, receipts, strict=True):
        for item in batch.items:
            try:
                sound.append((author, item, _checked(author, item), receipt))
            except ValueError as error:
                receipt.refused.add(id=item.id, reason=str(error))
    if sound:
        with database.writing() as connection:
            _store(connection, sound)
    for (author, _), receipt in zip(batches, receipts, strict=True):
        if refused := receipt.refused:
            log.warning("Refused %d items from %s: %s", len(refused), author.name, refused[0].reason)
    return receipts


def _store(connection: sa.Connection, sound: _Sound) -> None:
    scan_ids = {
        (body.record.result if isinstance(body, Scan) else body).scan_id
        for _, _, body, _ in sound
        if not isinstance(body, StatusReport)
    }
    now, reports = datetime.now(timezone.utc), []
    with editing(connection, scan_ids) as edit:
        for author, item, body, receipt in sound:
            try:
                if isinstance(body, Scan):
                    edit.add(body)
                elif isinstance(body, StatusReport):
                    reports.append({"of": author.name, "status": body.SerializeToString(), "status_at": now})
                else:
                    edit.amend(author, body, item)
                receipt.acknowledged.append(item.id)
            except ValueError as error:
                receipt.refused.add(id=item.id, reason=str(error))
    if reports:
        connection.execute(members.update().where(members.c.name == sa.bindparam("of")), reports)


def _checked(author: Author, item: Item) -> _Body:
    if not 0 < len(item.id) <= MAX_ID_LENGTH or "\0" in item.id:
        raise ValueError(f"an item's ID has 1 to {MAX_ID_LENGTH} characters, and no NUL")
    if (earlier := item.supersedes) and (
        len(earlier) > MAX_SUPERSEDED or max(map(len, earlier)) > MAX_ID_LENGTH
    ):
        raise ValueError(f"an item supersedes at most {MAX_SUPERSEDED} others, by their IDs")
    match item.WhichOneof("body"):
        case "result":
            return Scan.sent(author, item.result)
        case "read":
            read_from_proto(item.read)
            return item.read
        case "correction":
            correction_from_proto(item.correction)
            return item.correction
        case "status":
            status_from_proto(item.status)
            return item.status
    raise ValueError("this hub does not know that kind of item")
