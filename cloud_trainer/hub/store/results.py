"""Results: one for each site and scan, numbered in commit order."""

from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

import sqlalchemy as sa

from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.tables import hub, results
from edge_agent.errors import DiascreenError
from edge_agent.wire.v1 import result_pb2
from edge_agent.wire.v1.gateway_pb2 import Filter, Record, ResultPage


def add(database: Database, site: str, device: str, messages: Sequence[result_pb2.Result]) -> None:
    """Commit the results. A scan's first graded result stands, and until there is one its first does."""
    with database.writing() as connection:
        position = connection.execute(sa.select(hub.c.last_position)).scalar_one()
        known = sa.select(results.c.scan_id, results.c.outcome != "retake").where(
            results.c.site == site, results.c.scan_id.in_({message.scan_id for message in messages})
        )
        graded = {row[0]: row[1] for row in connection.execute(known)}
        stored = set(graded)
        new: dict[str, dict[str, Any]] = {}
        now = datetime.now(timezone.utc)
        for message in messages:
            ok = message.status == result_pb2.STATUS_OK
            if message.scan_id not in graded or (ok and not graded[message.scan_id]):
                position += 1
                graded[message.scan_id] = ok
                new[message.scan_id] = _row(message, site, device) | {
                    "position": position,
                    "received_at": now,
                }
        # A superseding result takes a new position, so that followers see it.
        if superseded := stored & new.keys():
            connection.execute(
                results.delete().where(results.c.site == site, results.c.scan_id.in_(superseded))
            )
        if new:
            connection.execute(results.insert(), list(new.values()))
            connection.execute(hub.update().values(last_position=position))


def page(database: Database, sites: Sequence[str], wanted: Filter, cursor: str, size: int) -> ResultPage:
    """The first `size` results of `sites` after `cursor` that match."""
    query = sa.select(results.c.position, results.c.received_at, results.c.message)
    query = query.where(results.c.site.in_(sites)).order_by(results.c.position).limit(size + 1)
    if wanted.HasField("site"):
        query = query.where(results.c.site == wanted.site)
    if wanted.HasField("patient_id"):
        query = query.where(results.c.patient_id == wanted.patient_id)
    if wanted.HasField("since"):
        query = query.where(results.c.received_at >= _time(wanted))
    if wanted.needs_action:
        query = query.where(results.c.outcome != "routine")
    with database.reading() as connection:
        epoch = connection.execute(sa.select(hub.c.epoch)).scalar_one()
        rows = connection.execute(query.where(results.c.position > _position(cursor, epoch))).all()
    records = [
        Record(
            result=result_pb2.Result.FromString(row.message),
            received_at=row.received_at,
            cursor=f"{epoch}-{row.position}",
        )
        for row in rows[:size]
    ]
    return ResultPage(records=records, more=len(rows) > size)


def _row(message: result_pb2.Result, site: str, device: str) -> dict[str, Any]:
    kept = result_pb2.Result()
    kept.CopyFrom(message)
    kept.site, kept.device = site, device
    kept.ClearField("features")
    return {
        "site": site,
        "scan_id": message.scan_id,
        "device": device,
        "task": message.task,
        "outcome": result_pb2.Outcome.Name(message.outcome).removeprefix("OUTCOME_").lower(),
        "patient_id": message.patient_id or None,
        "message": kept.SerializeToString(),
        "features": message.features or None,
    }


def _time(wanted: Filter) -> datetime:
    try:
        return wanted.since.ToDatetime(timezone.utc)
    except ValueError as error:
        raise DiascreenError("`since` is not a valid time.") from error


def _position(cursor: str, epoch: str) -> int:
    its_epoch, _, position = cursor.partition("-")
    if cursor and not (position.isdecimal() and len(position) < 19):
        raise DiascreenError("The cursor is not one that a hub gave.")
    return int(position) if its_epoch == epoch else 0
