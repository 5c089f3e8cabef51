"""The only queue between a device and its hub. An item leaves it on the hub's own acknowledgement."""

import logging
import sqlite3
import uuid
from collections.abc import Collection
from itertools import chain, islice

from google.protobuf.message import DecodeError

from edge_agent.store.database import Database
from edge_agent.wire.limits import MAX_BATCH_BYTES, MAX_SUPERSEDED
from edge_agent.wire.v1.uplink_pb2 import Item, Receipt

log = logging.getLogger(__name__)

MAX_ITEM_BYTES = MAX_BATCH_BYTES // 64
"""More than a hub stores. A larger item could get its whole batch dropped, again and again."""
_UNSENDABLE = "it is damaged, or too large to send"
_REFUSE = "UPDATE outbox SET state = 'refused', refusal = ? WHERE item_id = ? AND state = 'pending'"


def enqueue(db: sqlite3.Connection, scan_id: str, item: Item) -> None:
    # Random, because a cloned or restored home would repeat any counter.
    item.id = uuid.uuid4().hex
    if (kind := item.WhichOneof("body")) != "result":
        rows = db.execute("SELECT item_id, item FROM outbox WHERE scan_id = ? ORDER BY position", (scan_id,))
        earlier = [one.id for row in rows if (one := _sendable(*row)) and one.WhichOneof("body") == kind]
        item.supersedes[:] = earlier[-MAX_SUPERSEDED:]
    values = (item.id, scan_id, item.SerializeToString())
    db.execute("INSERT INTO outbox (item_id, scan_id, item) VALUES (?, ?, ?)", values)


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def pending(self, limit: int, skip: Collection[str] = ()) -> list[Item]:
        """Up to `limit` items, from both ends of the queue, so that a backlog never holds up a live scan."""
        query = "SELECT position, item_id, item FROM outbox WHERE state = 'pending' ORDER BY position"
        with self._database.reading() as db:
            newest, oldest = (
                db.execute(f"{query} {order} LIMIT ?", (limit + len(skip),)).fetchall()
                for order in ("DESC", "ASC")
            )
        in_turn = dict.fromkeys(chain.from_iterable(zip(newest, oldest, strict=False)))
        chosen = islice((row for row in in_turn if row[1] not in skip), limit)
        items = {item_id: _sendable(item_id, content) for _, item_id, content in sorted(chosen)}
        if unsendable := [(_UNSENDABLE, item_id) for item_id, item in items.items() if item is None]:
            with self._database.writing() as db:
                db.executemany(_REFUSE, unsendable)
            for reason, item_id in unsendable:
                log.error("Item %s stays on this device: %s.", item_id, reason)
        return [item for item in items.values() if item is not None]

    def settle(self, receipt: Receipt) -> None:
        with self._database.writing() as db:
            epoch, now = db.execute("SELECT hub_epoch, connected_seconds FROM delivery").fetchone()
            if receipt.epoch != epoch:
                db.execute("UPDATE delivery SET hub_epoch = ?", (receipt.epoch,))
                db.execute(
                    "UPDATE outbox SET state = 'pending', acknowledged_at = NULL, refusal = NULL"
                    " WHERE state != 'pending'"
                )
            db.executemany(
                "UPDATE outbox SET state = 'acknowledged', acknowledged_at = ? WHERE item_id = ?",
                [(now, item_id) for item_id in receipt.acknowledged],
            )
            db.executemany(_REFUSE, [(refusal.reason, refusal.id) for refusal in receipt.refused])

    def age(self, seconds: float, keep_seconds: float) -> None:
        """Count time spent in touch with the hub, and drop the items acknowledged `keep_seconds` of it ago.

        No other time counts: the wall clock may be wrong, and an offline device cannot see an epoch change.
        """
        with self._database.writing() as db:
            db.execute("UPDATE delivery SET connected_seconds = connected_seconds + ?", (seconds,))
            db.execute(
                "DELETE FROM outbox WHERE acknowledged_at < (SELECT connected_seconds FROM delivery) - ?",
                (keep_seconds,),
            )

    def counts(self) -> dict[str, int]:
        with self._database.reading() as db:
            counted = dict(db.execute("SELECT state, count(*) FROM outbox GROUP BY state"))
        return {state: counted.get(state, 0) for state in ("pending", "acknowledged", "refused")}


def _sendable(item_id: str, content: bytes) -> Item | None:
    try:
        item = Item.FromString(content)
    except DecodeError:
        return None
    return item if item.id == item_id and len(content) <= MAX_ITEM_BYTES else None
