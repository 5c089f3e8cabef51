"""A site's graded scans that have a second read, and counts of all that they were drawn from."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from cloud_trainer.hub.store.tables import amendments, results

Rows = Sequence[sa.Row[Any]]

_DAY = sa.func.date(results.c.received_at, type_=sa.Date).label("day")
_PROBABILITY = sa.func.coalesce(results.c.review_probability, sa.literal_column("0")).label("probability")
_GROUP = (results.c.site, results.c.model, results.c.referable, _PROBABILITY, _DAY)
_READ = results.c.read_label.is_not(None)

FIRST_READ = (
    sa.select(sa.func.min(amendments.c.received_at))
    .where(amendments.c.site == results.c.site, amendments.c.scan_id == results.c.scan_id)
    .where(amendments.c.kind == "read")
    .scalar_subquery()
)
"""A column for `read_scans`: when the scan's first read reached the hub."""


def read_scans(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool], **more: sa.ColumnElement[Any]
) -> Rows:
    """In the order of their arrival, with any `more` columns."""
    columns = results.c[
        "scan_id", "device", "received_at", "changed_at", "patient_id", "picked_for_review", "read_label"
    ]
    query = sa.select(*_GROUP, *columns, *(column.label(name) for name, column in more.items()))
    query = query.where(results.c.status == "ok", _READ, *conditions)
    return connection.execute(query.order_by(results.c.arrival)).all()


def tallies(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> Rows:
    """For each site, model, decision, chance of review and day: how many scans were picked and read."""
    picked = results.c.picked_for_review
    counts = {"picked": picked, "read": _READ, "answered": picked & _READ}
    query = sa.select(
        *_GROUP,
        sa.func.count().label("scans"),
        sa.func.min(results.c.arrival).label("first"),
        *(sa.func.count().filter(condition).label(name) for name, condition in counts.items()),
    )
    return connection.execute(query.where(results.c.status == "ok", *conditions).group_by(*_GROUP)).all()


def sites_and_tasks(connection: sa.Connection) -> list[tuple[str, str]]:
    """Each site and task that has a second read."""
    query = sa.select(results.c.site, results.c.task).where(_READ).distinct()
    return sorted((row.site, row.task) for row in connection.execute(query))
