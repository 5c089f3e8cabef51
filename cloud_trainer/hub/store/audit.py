"""The audit log: who read or changed what. Entries are only added."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from typing import Any

import sqlalchemy as sa

from cloud_trainer.hub.store.tables import audit

OPERATOR = "operator"
"""The actor of a command that is run on the hub's machine."""


def note(
    connection: sa.Connection,
    actor: str,
    action: str,
    site: str | None = None,
    scan_ids: Iterable[str] = (),
    detail: str | None = None,
) -> None:
    """Call it in the change's own transaction, so that neither is committed alone."""
    entry = {"actor": actor, "action": action, "site": site, "detail": detail, "scan_ids": list(scan_ids)}
    connection.execute(audit.insert(), entry | {"at": datetime.now(timezone.utc)})


def entries(
    connection: sa.Connection, since: datetime | None = None, scan_id: str | None = None
) -> Iterator[dict[str, Any]]:
    query = audit.select().order_by(audit.c.id).execution_options(yield_per=100)
    for row in connection.execute(query.where(audit.c.at >= since) if since else query):
        if scan_id is None or scan_id in row.scan_ids:
            yield row._asdict() | {"at": row.at.isoformat(), "scans": len(row.scan_ids)}
