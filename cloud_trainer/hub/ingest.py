"""A batch in, a receipt out: the same for MQTT and gRPC."""

import logging

from cloud_trainer.hub.store import results
from cloud_trainer.hub.store.database import Database
from edge_agent.errors import DiascreenError
from edge_agent.wire.limits import MAX_BATCH_BYTES, MAX_BATCH_ITEMS, MAX_ID_LENGTH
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
        except ValueError as error:
            receipt.refused.add(id=item.id, reason=str(error))
        else:
            receipt.acknowledged.append(item.id)
            sound.append(item.result)
    if sound:
        results.add(database, site, device, sound)
    if receipt.refused:
        log.warning("Refused %d items from %s: %s", len(receipt.refused), device, receipt.refused[0].reason)
    return receipt


def _check(item: Item) -> None:
    if not 0 < len(item.id) <= MAX_ID_LENGTH:
        raise ValueError(f"an item's ID has 1 to {MAX_ID_LENGTH} characters")
    if not item.HasField("result"):
        raise ValueError("this hub does not know that kind of item")
    check_limits(item.result)
    result_from_proto(item.result)
