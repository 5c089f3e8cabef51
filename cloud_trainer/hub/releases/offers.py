"""What a site runs, and what each of its devices is offered."""

import sqlalchemy as sa

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.releases.ledger import Ledger, Row, numbered, release_of
from cloud_trainer.hub.store.tables import release_parts, releases
from edge_agent.bundle import Bundle
from edge_agent.bundle.archive import starters
from edge_agent.errors import DiascreenError
from edge_agent.wire.v1.releases_pb2 import CurrentReleases, SignedRelease


def running(hub: Hub, task: str, site: str | None) -> Bundle | None:
    """The site's live release, else the fleet's, else the starter, if the task has one. Canaries aside."""
    with hub.database.snapshot() as connection:
        row = Ledger(hub, connection, task).running(site)
    return assemble(hub, row) if row else starter(task)


def bundle_of(hub: Hub, number: int) -> Bundle:
    with hub.database.reading() as connection:
        row = numbered(connection, number)
    if not row.model:
        raise DiascreenError(f"Release {number} withdraws a model, and has none of its own.")
    return assemble(hub, row)


def assemble(hub: Hub, row: Row) -> Bundle:
    release = release_of(row)
    return release.assemble({name: hub.parts.read(part.digest) for name, part in release.parts.items()})


def starter(task: str) -> Bundle | None:
    return Bundle.open(task) if task in starters() else None


def current(hub: Hub, site: str, device: str | None = None) -> CurrentReleases:
    """For each task, the last release of the fleet and of the site that is live, or has the device as canary."""
    query = releases.select().where(releases.c.state.in_(["live", "canary"]), _is_for(site))
    with hub.database.reading() as connection:
        rows = connection.execute(query.order_by(releases.c.number)).all()
    offered = {
        (row.task, row.site): SignedRelease(statement=row.statement, signature=row.signature)
        for row in rows
        if row.state == "live" or device in row.canaries
    }
    return CurrentReleases(releases=offered.values())


def is_released_to(hub: Hub, site: str, part_digest: str) -> bool:
    query = release_parts.join(releases).select().where(release_parts.c.digest == part_digest, _is_for(site))
    with hub.database.reading() as connection:
        return connection.execute(query.where(releases.c.signature.is_not(None)).limit(1)).first() is not None


def _is_for(site: str) -> sa.ColumnElement[bool]:
    return sa.or_(releases.c.site == site, releases.c.site.is_(None))
