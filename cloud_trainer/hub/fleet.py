"""How each device and gateway stands, for `cloud-trainer fleet`."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime, timedelta, timezone
from typing import Any

import sqlalchemy as sa
from cryptography import x509

from cloud_trainer.hub.certificates import TOKEN_LIFE
from cloud_trainer.hub.drift import describe
from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.tables import drift, members
from edge_agent.wire.reads import status_from_proto
from edge_agent.wire.v1.uplink_pb2 import StatusReport

SILENT_AFTER = timedelta(minutes=5)
_NO_STATUS: dict[str, Any] = {"software_version": None, "pending": None, "refused": None, "models": {}}


def fleet(database: Database, site: str | None = None) -> Iterator[dict[str, Any]]:
    """One row of JSON values a member; docs/hub.md describes each field."""
    with database.reading() as connection:
        query = members.select().where(members.c.spent_on.is_(None)).order_by(members.c.role, members.c.name)
        for row in connection.execute(query).all():
            if site is not None and site not in row.sites:
                continue
            expires = row.invited_at + TOKEN_LIFE
            if row.certificate:
                expires = x509.load_pem_x509_certificate(row.certificate).not_valid_after_utc
            status = asdict(status_from_proto(StatusReport.FromString(row.status))) if row.status else None
            times = {"seen_at": row.seen_at, "status_at": row.status_at, "expires_at": expires}
            yield {
                "name": row.name,
                "role": row.role,
                "sites": row.sites,
                "state": _state(row, expires),
                **{name: time and time.isoformat(timespec="seconds") for name, time in times.items()},
                **(status or _NO_STATUS),
                **_drift(connection, row.name),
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


def _drift(connection: sa.Connection, device: str) -> dict[str, Any]:
    own = drift.select().where(drift.c.device == device).order_by(drift.c.last, drift.c.signal)
    newest = sa.select(sa.func.max(drift.c.last)).where(drift.c.device == device).group_by(drift.c.task)
    shares: dict[str, dict[str, Any]] = {}
    for row in connection.execute(own.where(drift.c.last.in_(newest.correlate(None)))):
        shares.setdefault(row.task, {})[row.signal] = {"share": row.share, "past_share": row.past_share}
    standing = connection.execute(own.where(drift.c.alert, ~drift.c.acknowledged)).mappings()
    alerts = {(row["task"], row["signal"]): describe(row) for row in standing}
    return {"drift": shares, "alerts": list(alerts.values())}
