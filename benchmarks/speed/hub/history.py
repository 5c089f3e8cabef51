"""Filling a hub with years of results: one day goes through ingest, and SQL copies it."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from itertools import islice

import sqlalchemy as sa

from benchmarks.speed.hub import traffic
from benchmarks.speed.hub.deployment import Credentials
from cloud_trainer.hub.dashboard.pages import SIGNALS
from cloud_trainer.hub.drift import WINDOW_VISITS
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.ingest import ingest_together
from cloud_trainer.hub.store import tables
from cloud_trainer.hub.store.results import Author
from cloud_trainer.hub.store.tables import results
from edge_agent.wire.v1.uplink_pb2 import Batch
from tests.fleet import batch_of, read_of

RESULTS_A_DAY = 10
"""For each device."""
_RENAMED = ("scan_id", "patient_id", "accession", "visit")


def fill(hub: Hub, devices: Sequence[Credentials], days: int) -> list[str]:
    """Returns the first site's patients. On day N, their IDs and accession numbers have `-N` added."""
    fresh, batches = traffic.results(), []
    for device in devices:
        batch = Batch.FromString(b"".join(islice(fresh, RESULTS_A_DAY)))
        picked = [item.result for item in batch.items if item.result.picked_for_review]
        batch.MergeFrom(batch_of(*(read_of(result.scan_id, result.finding.label) for result in picked)))
        batches.append((Author(device.sites[0], device.name), batch))
    ingest_together(hub.database, batches)

    stride, now = hub.database.state().last_position, datetime.now(timezone.utc)
    with hub.database.appending() as connection:
        connection.exec_driver_sql("CREATE TEMPORARY TABLE day AS SELECT * FROM results ORDER BY position")
        connection.execute(results.delete())
        for index in results.indexes:
            index.drop(connection)
        for day in range(days):
            _copy_day(connection, day, stride, now - timedelta(days=days - 1 - day), read=day < days - 1)
        for index in results.indexes:
            index.create(connection)
        connection.execute(tables.hub.update().values(last_position=days * stride))
        _judge(connection, devices, days, stride, now)
    with hub.database.reading() as connection:
        if connection.dialect.name == "postgresql":  # as autovacuum would have, over the years
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM ANALYZE")
    hub.database.flush_journal()
    own = [batch for author, batch in batches if author.site == devices[0].sites[0]]
    return sorted({item.result.patient_id for batch in own for item in batch.items} - {""})


def _copy_day(connection: sa.Connection, day: int, stride: int, when: datetime, *, read: bool) -> None:
    values = {name: name for name in results.c.keys()}  # noqa: SIM118
    values |= {name: f"{name} || :suffix" for name in _RENAMED}
    values |= {"position": "position + :shift", "arrival": "arrival + :shift"}
    values |= {"received_at": ":at", "changed_at": ":at", "read_label": "read_label" if read else "NULL"}
    copy = sa.text(f"INSERT INTO results ({', '.join(values)}) SELECT {', '.join(values.values())} FROM day")
    at = sa.bindparam("at", when, tables.Time())
    connection.execute(copy.bindparams(at, suffix=f"-{day}", shift=day * stride))


def _judge(
    connection: sa.Connection, devices: Sequence[Credentials], days: int, stride: int, now: datetime
) -> None:
    """The windows that the drift check would have left."""
    length = 2 * WINDOW_VISITS // RESULTS_A_DAY
    usual = {"task": "retina", "share": 0.1, "past_share": 0.1, "alert": False, "acknowledged": False}
    rows = [
        {"device": device.name, "signal": signal, "first": (end - length) * stride, "last": end * stride}
        | {"ended_at": now - timedelta(days=days - end), **usual}
        for end in range(days, 0, -length)
        for device in devices
        for signal in SIGNALS
    ]
    connection.execute(tables.drift.insert(), rows)
