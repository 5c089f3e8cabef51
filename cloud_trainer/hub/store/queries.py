"""Pages of results and visits, in the order of their last change."""

from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

import sqlalchemy as sa
from google.protobuf.timestamp_pb2 import Timestamp

from cloud_trainer.hub.store.tables import ERASED, TO_REVIEW, hub, results
from edge_agent.errors import DiascreenError
from edge_agent.visits import Visit
from edge_agent.wire.limits import MAX_PAGE_BYTES, MAX_PAGE_RESULTS, check_text
from edge_agent.wire.reads import case_from_proto
from edge_agent.wire.results import OUTCOMES, outcome_to_proto
from edge_agent.wire.v1 import gateway_pb2 as pb

Condition = sa.ColumnElement[bool]


def results_page(connection: sa.Connection, sites: Sequence[str], request: pb.ListRequest) -> pb.ResultPage:
    wanted = request.filter
    conditions = [
        _at(sites),
        *_of_whole_visit(wanted),
        *_start(request),
        *_of_one_scan(wanted),
        results.c.outcome.in_(_outcomes(wanted)),
    ]
    return _records(Walk(connection, conditions, request.cursor, request.page_size))


def changes_page(connection: sa.Connection, sites: Sequence[str], request: pb.FollowRequest) -> pb.ResultPage:
    return _records(Walk(connection, [_at(sites), *_equal(request, "task")], request.cursor))


def amended_page(connection: sa.Connection, site: str, device: str, cursor: str) -> pb.ResultPage:
    """The device's own scans that were read or corrected, and all its site's erasures."""
    amended = results.c.read_label.is_not(None) | results.c.corrected_by.is_not(None)
    # Only a scan's first sender is on record, and any device at the site may hold a copy.
    wanted = ((results.c.device == device) & amended) | (results.c.outcome == ERASED)
    return _records(Walk(connection, [results.c.site == site, wanted], cursor))


def visits_page(connection: sa.Connection, sites: Sequence[str], request: pb.ListRequest) -> pb.VisitPage:
    """A visit stands in the order where its last changed scan does."""
    wanted, later = request.filter, results.alias()
    same_visit = later.c.visit == results.c.visit
    last = sa.select(sa.func.max(later.c.position)).where(same_visit).scalar_subquery()
    is_last = ~sa.exists().where(same_visit, later.c.position > results.c.position)
    conditions = [*_of_whole_visit(wanted), *_start(request), results.c.outcome != ERASED]
    # From the few scans that match to their visits, and not through every visit of the sites.
    conditions += [
        results.c.position.in_(sa.select(last).select_from(results).where(_at(sites), one).correlate(None))
        for one in _of_one_scan(wanted)
    ] or [_at(sites), is_last]
    walk = Walk(connection, conditions, request.cursor, request.page_size)

    groups: dict[str, list[pb.Record]] = {row.visit: [] for row in walk.rows}
    scans = sa.select(results.c.visit, results.c.record).where(results.c.visit.in_(groups))
    for scan in connection.execute(scans.order_by(results.c.arrival)):
        groups[scan.visit].append(pb.Record.FromString(scan.record))
    page, outcomes, size = pb.VisitPage(more=walk.more, cursor=walk.end), _outcomes(wanted), 0
    for row in walk.rows:
        visit = Visit(tuple(map(case_from_proto, groups[row.visit])))
        if visit.cases and visit.outcome in outcomes:  # it has none if it was erased a moment ago
            outcome = outcome_to_proto(visit.outcome)
            size += page.visits.add(
                outcome=outcome, reason=visit.reason, records=groups[row.visit]
            ).ByteSize()
        if size > MAX_PAGE_BYTES:
            page.more, page.cursor = True, walk.cursor(row.position)
            break
    return page


class Walk:
    """The next rows that match after a cursor: each one's position, and its `columns`."""

    def __init__(
        self,
        connection: sa.Connection,
        conditions: Sequence[Condition],
        cursor: str,
        size: int = 0,
        columns: Sequence[sa.ColumnElement[Any]] = (results.c.visit, results.c.record),
    ) -> None:
        size = min(size or MAX_PAGE_RESULTS, MAX_PAGE_RESULTS)
        # Writers take turns, so all that is numbered up to `last` is committed, and visible from here on.
        self._epoch, last = connection.execute(sa.select(hub.c.epoch, hub.c.last_position)).one()
        query = sa.select(results.c.position, *columns).where(*conditions)
        query = query.where(results.c.position > self._position(cursor), results.c.position <= last)
        rows = connection.execute(query.order_by(results.c.position).limit(size + 1)).all()
        self.rows, self.more = rows[:size], len(rows) > size
        self.end = self.cursor(self.rows[-1].position if self.more else last)

    def cursor(self, position: int) -> str:
        return f"{self._epoch}-{position}"

    def _position(self, cursor: str) -> int:
        epoch, _, position = cursor.partition("-")
        if cursor and not (position.isdecimal() and len(position) < 19):
            raise DiascreenError("The cursor is not one that a hub gave.")
        return int(position) if epoch == self._epoch else 0


def _records(walk: Walk) -> pb.ResultPage:
    page, size = pb.ResultPage(more=walk.more, cursor=walk.end), 0
    for row in walk.rows:
        page.records.add(cursor=walk.cursor(row.position)).MergeFromString(row.record)
        if (size := size + len(row.record)) > MAX_PAGE_BYTES:
            page.more, page.cursor = True, walk.cursor(row.position)
            break
    return page


def _at(sites: Sequence[str]) -> Condition:
    return results.c.site.in_(sites)


def _of_whole_visit(wanted: pb.Filter) -> list[Condition]:
    conditions = _equal(wanted, "patient_id", "task")
    if wanted.HasField("since"):
        conditions.append(results.c.changed_at >= _time(wanted.since))
    if wanted.HasField("until"):
        conditions.append(results.c.changed_at < _time(wanted.until))
    return conditions


def _start(request: pb.ListRequest) -> list[Condition]:
    """Spares a first page all that came before `since`, and holds even if the clock was put back."""
    wanted, other = request.filter, results.alias()
    if request.cursor or wanted.patient_id or wanted.accession or not wanted.HasField("since"):
        return []
    # Without the sum, a planner looks for the least position by walking the table from its start.
    first = sa.select(sa.func.min(other.c.position + 0)).where(other.c.changed_at >= _time(wanted.since))
    return [results.c.position >= first.scalar_subquery()]


def _time(stamp: Timestamp) -> datetime:
    try:
        return stamp.ToDatetime(timezone.utc)
    except ValueError as error:
        raise DiascreenError("`since` or `until` is not a valid time.") from error


def _of_one_scan(wanted: pb.Filter) -> list[Condition]:
    return _equal(wanted, "accession") + [sa.literal_column(TO_REVIEW)] * wanted.to_review


def _outcomes(wanted: pb.Filter) -> list[str]:
    asked = [outcome for number, outcome in OUTCOMES.items() if wanted.outcome in (0, number)]
    return [outcome for outcome in asked if outcome != "routine" or not wanted.needs_action]


def _equal(wanted: Any, *names: str) -> list[Condition]:
    given = {name: getattr(wanted, name) for name in names if wanted.HasField(name)}
    try:
        for name, text in given.items():
            check_text(name, text)
    except ValueError as error:
        raise DiascreenError(f"The filter's {error}.") from error
    return [results.c[name] == text for name, text in given.items()]
