"""How each device and gateway stands, for `cloud-trainer fleet`."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime, timedelta, timezone
from typing import Any

import sqlalchemy as sa

from cloud_trainer.hub.certificates import TOKEN_LIFE, holder
from cloud_trainer.hub.drift import describe, last_judged
from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.tables import STANDING_ALERT, drift, members
from edge_agent.decision import CLASSES
from edge_agent.wire.reads import status_from_proto
from edge_agent.wire.v1.uplink_pb2 import StatusReport

SILENT_AFTER = timedelta(minutes=5)
_NO_STATUS: dict[str, Any] = {"software_version": None, "pending": None, "refused": None, "models": {}}


def fleet(database: Database, site: str | None = None) -> Iterator[dict[str, Any]]:
    """One row of JSON values a member; docs/hub.md describes each field."""
    with database.snapshot() as connection:
        query = members.select().where(members.c.spent_on.is_(None)).order_by(members.c.role, members.c.name)
        rows = [row for row in connection.execute(query) if site is None or site in row.sites]
        chosen = sa.true() if site is None else members.c.name.in_([row.name for row in rows])
        shares, alerts = _shares(connection, chosen), _alerts(connection)
    for row in rows:
        expires = holder(row.certificate).expires_at if row.certificate else row.invited_at + TOKEN_LIFE
        status = asdict(status_from_proto(StatusReport.FromString(row.status))) if row.status else None
        times = {"seen_at": row.seen_at, "status_at": row.status_at, "expires_at": expires}
        yield {
            "name": row.name,
            "role": row.role,
            "sites": row.sites,
            "state": _state(row, expires),
            **{name: time and time.isoformat(timespec="seconds") for name, time in times.items()},
            **(status or _NO_STATUS),
            "drift": shares.get(row.name, {}),
            "alerts": list(alerts.get(row.name, {}).values()),
        }


def _state(row: sa.Row[Any], expires: datetime) -> str:
    now = datetime.now(timezone.utc)
    if row.revoked_at:
        return "revoked"
    if now > expires:
        return "expired"
    if not row.certificate:
        return "invited"
    return "online" if row.seen_at and now - row.seen_at < SILENT_AFTER else "offline"


def _shares(connection: sa.Connection, chosen: sa.ColumnElement[bool]) -> dict[str, dict[str, Any]]:
    """By device, task and signal, in the newest window."""
    shares: dict[str, dict[str, Any]] = {}
    for task in CLASSES:
        newest = sa.select(members.c.name, sa.literal(task), last_judged(task)).where(chosen)
        query = sa.select(*drift.c["device", "signal", "share", "past_share"]).order_by(drift.c.signal)
        for device, signal, share, past in connection.execute(
            query.where(sa.tuple_(*drift.c["device", "task", "last"]).in_(newest))
        ):
            shares.setdefault(device, {}).setdefault(task, {})[signal] = {"share": share, "past_share": past}
    return shares


def _alerts(connection: sa.Connection) -> dict[str, dict[tuple[str, str], str]]:
    """By device, the newest that stands for each task and signal."""
    alerts: dict[str, dict[tuple[str, str], str]] = {}
    standing = drift.select().where(sa.text(STANDING_ALERT)).order_by(drift.c.last, drift.c.signal)
    for row in connection.execute(standing).mappings():
        alerts.setdefault(row["device"], {})[row["task"], row["signal"]] = describe(row)
    return alerts
