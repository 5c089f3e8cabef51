"""A batch in, a receipt out: the same for gRPC and either broker."""

import logging
from datetime import datetime, timezone

from google.protobuf.message import DecodeError

from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.failures import STORAGE_ERRORS, log_failure
from cloud_trainer.hub.store.results import editing
from cloud_trainer.hub.store.tables import members
from edge_agent.errors import DiascreenError
from edge_agent.wire.limits import MAX_BATCH_BYTES, MAX_BATCH_ITEMS, MAX_ID_LENGTH
from edge_agent.wire.reads import correction_from_proto, read_from_proto, status_from_proto
from edge_agent.wire.results import check_limits, result_from_proto
from edge_agent.wire.v1.uplink_pb2 import Batch, Item, Receipt

log = logging.getLogger(__name__)


def ingest(database: Database, site: str, device: str, batch: Batch) -> Receipt:
    """Commit the batch's sound items, and refuse the others. A failed commit raises, and answers nothing."""
    if len(batch.items) > MAX_BATCH_ITEMS or batch.ByteSize() > MAX_BATCH_BYTES:
        raise DiascreenError(f"A batch holds at most {MAX_BATCH_ITEMS} items and {MAX_BATCH_BYTES} bytes.")
    # Read before the commit: were the epoch to change in between, the device would resend, not forget.
    receipt = Receipt(epoch=database.state().epoch)
    sound = []
    for item in batch.items:
        try:
            _check(item)
            sound.append(item)
        except ValueError as error:
            receipt.refused.add(id=item.id, reason=str(error))
    if sound:
        _commit(database, site, device, sound, receipt)
    if receipt.refused:
        log.warning("Refused %d items from %s: %s", len(receipt.refused), device, receipt.refused[0].reason)
    return receipt


def ingest_payload(database: Database, site: str, device: str, payload: bytes) -> bytes | None:
    """For MQTT, which has no way to answer with an error."""
    try:
        return ingest(database, site, device, Batch.FromString(payload)).SerializeToString()
    except (DecodeError, DiascreenError) as error:
        log.warning("Ignored a message from %s: %s", device, error)
    except STORAGE_ERRORS as error:
        log_failure(error)
    return None


def _commit(database: Database, site: str, device: str, items: list[Item], receipt: Receipt) -> None:
    scan_ids = {item.result.scan_id or item.read.scan_id or item.correction.scan_id for item in items}
    with database.writing() as connection, editing(connection, site, device, scan_ids) as edit:
        for item in items:
            try:
                if item.HasField("result"):
                    edit.add(item.result)
                elif item.HasField("status"):
                    told = {
                        "status": item.status.SerializeToString(),
                        "status_at": datetime.now(timezone.utc),
                    }
                    connection.execute(members.update().where(members.c.name == device).values(told))
                else:
                    edit.amend(item.read if item.HasField("read") else item.correction, item.id)
                receipt.acknowledged.append(item.id)
            except ValueError as error:
                receipt.refused.add(id=item.id, reason=str(error))


def _check(item: Item) -> None:
    if not 0 < len(item.id) <= MAX_ID_LENGTH or "\0" in item.id:
        raise ValueError(f"an item's ID has 1 to {MAX_ID_LENGTH} characters, and no NUL")
    match item.WhichOneof("body"):
        case "result":
            check_limits(item.result)
            result_from_proto(item.result)
        case "read":
            read_from_proto(item.read)
        case "correction":
            correction_from_proto(item.correction)
        case "status":
            status_from_proto(item.status)
        case _:
            raise ValueError("this hub does not know that kind of item")
