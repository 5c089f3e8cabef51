"""What a gateway may change: second reads, a scan's patient, and erasure."""

from collections.abc import Collection, Sequence
from datetime import datetime, timezone

import sqlalchemy as sa

from cloud_trainer.hub.store import audit
from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.results import Author, editing
from cloud_trainer.hub.store.tables import ERASED, amendments, results
from edge_agent.errors import DiascreenError
from edge_agent.wire.limits import MAX_BATCH_ITEMS, check_text
from edge_agent.wire.reads import correction_from_proto, read_from_proto
from edge_agent.wire.v1 import gateway_pb2 as pb
from edge_agent.wire.v1.reads_pb2 import Correction, SecondRead


def add_reads(
    database: Database, gateway: str, sites: Sequence[str], reads: Sequence[SecondRead]
) -> pb.AddReadsResponse:
    if len(reads) > MAX_BATCH_ITEMS:
        raise DiascreenError(f"A call takes at most {MAX_BATCH_ITEMS} reads.")
    answer = pb.AddReadsResponse()
    with database.writing() as connection:
        by_site: dict[str, list[SecondRead]] = {}
        for index, read in enumerate(reads):
            try:
                site, record = _find(connection, sites, read.scan_id)
                read.task, read.reader = read.task or record.result.task, read.reader or gateway
                if not read.HasField("read_at"):
                    read.read_at.FromDatetime(datetime.now(timezone.utc))
                if read_from_proto(read).task != record.result.task:
                    raise ValueError("the read is of another task than the scan")
                if record.read.reader not in ("", read.reader) and _was_given(connection, site, read):
                    # Or sending yesterday's table again would undo today's adjudication.
                    raise ValueError(
                        "this read was recorded before, and another reader's has superseded it. "
                        "To reinstate it, name whoever decided so as its reader"
                    )
                by_site.setdefault(site, []).append(read)
            except ValueError as error:
                answer.refused[index] = str(error)
        for site, sound in by_site.items():
            with editing(connection, {read.scan_id for read in sound}) as edit:
                for read in sound:
                    standing = (edit.record((site, read.scan_id)) or pb.Record()).read
                    if (standing.label, standing.reader) != (read.label, read.reader):
                        edit.amend(Author(site, gateway), read)
    return answer


def correct(database: Database, gateway: str, sites: Sequence[str], request: pb.CorrectRequest) -> pb.Record:
    fields = ("patient_id", "accession", "eye")
    try:
        with database.writing() as connection:
            site, record = _find(connection, sites, request.scan_id)
            old = {name: getattr(record.result, name) for name in fields}
            new = old | {field.name: value for field, value in request.ListFields() if field.name in fields}
            correction = Correction(scan_id=request.scan_id, author=request.author or gateway, **new)
            correction_from_proto(correction)
            if new == old:
                audit.note(connection, gateway, "list-results", site, [request.scan_id])
                return record
            with editing(connection, [request.scan_id]) as edit:
                edit.amend(Author(site, gateway), correction)
            return _find(connection, [site], request.scan_id)[1]
    except ValueError as error:
        raise DiascreenError(f"Nothing was corrected: {error}.") from error


def erase(database: Database, actor: str, site: str, patient_id: str) -> int:
    """Erase the patient's scans at `site`, and say how many there were."""
    try:
        check_text("the patient ID", patient_id, required=True)
    except ValueError as error:
        raise DiascreenError(f"Nothing was erased: {error}.") from error
    # A correction may name the patient before its result has come.
    theirs = (
        sa.select(table.c.scan_id).where(table.c.site == site, table.c.patient_id == patient_id)
        for table in (results, amendments)
    )
    with database.writing() as connection:
        scan_ids: Collection[str] = connection.scalars(sa.union(*theirs)).all()
        with editing(connection, scan_ids) as edit:
            for scan_id in scan_ids:
                edit.erase(Author(site, actor), scan_id)
    database.flush_journal()
    return len(scan_ids)


def _was_given(connection: sa.Connection, site: str, read: SecondRead) -> bool:
    same = amendments.c.site == site, amendments.c.scan_id == read.scan_id, amendments.c.kind == "read"
    earlier = map(SecondRead.FromString, connection.scalars(sa.select(amendments.c.message).where(*same)))
    return (read.label, read.reader) in {(one.label, one.reader) for one in earlier}


def _find(connection: sa.Connection, sites: Sequence[str], scan_id: str) -> tuple[str, pb.Record]:
    check_text("scan_id", scan_id, required=True)
    query = sa.select(results.c.site, results.c.record).where(results.c.site.in_(sites))
    rows = connection.execute(query.where(results.c.scan_id == scan_id, results.c.outcome != ERASED)).all()
    if not rows:
        raise ValueError("the hub has no such scan for this gateway")
    if len(rows) > 1:
        raise ValueError("more than one site has this scan; say which with --site")
    return rows[0].site, pb.Record.FromString(rows[0].record)
