"""A site's graded scans that have a second read, and counts of all that they were drawn from."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from cloud_trainer.hub.store.tables import results

Rows = Sequence[sa.Row[Any]]

_DAY = sa.func.date(results.c.received_at, type_=sa.Date).label("day")
_PROBABILITY = sa.func.coalesce(results.c.review_probability, sa.literal_column("0")).label("probability")
_GROUP = (results.c.site, results.c.model, results.c.referable, _PROBABILITY, _DAY)
_READ = results.c.read_label.is_not(None)


def read_scans(connection: sa.Connection, *conditions: sa.ColumnElement[bool], features: bool) -> Rows:
    """In the order of their arrival."""
    names = ("scan_id", "device", "arrival", "received_at", "patient_id", "picked_for_review", "read_label")
    columns = [results.c[name] for name in (*names, *(("backbone_id", "features") if features else ()))]
    query = sa.select(*_GROUP, *columns).where(results.c.status == "ok", _READ, *conditions)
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
    return sorted(connection.execute(query).tuples())
