"""What a site runs, and what each of its devices is offered."""

from pathlib import Path

import sqlalchemy as sa

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.invites import check_site
from cloud_trainer.hub.releases.ledger import Ledger, Row, numbered, release_of
from cloud_trainer.hub.store.tables import release_parts, releases
from edge_agent.bundle import Bundle
from edge_agent.bundle.archive import starters
from edge_agent.bundle.release_file import write_releases
from edge_agent.bundle.signature import Release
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
    """For each task, the fleet's release and the site's."""
    with hub.database.reading() as connection:
        rows = offered(connection, site, device)
    return CurrentReleases(
        releases=[SignedRelease(statement=r.statement, signature=r.signature) for r in rows]
    )


def offered(connection: sa.Connection, site: str, device: str | None) -> list[Row]:
    """A release on canaries takes the place of the live one, for those devices."""
    query = releases.select().where(releases.c.state.in_(["live", "canary"]), _is_for(site))
    rows = connection.execute(query.order_by(releases.c.number))
    return list({(r.task, r.site): r for r in rows if r.state == "live" or device in r.canaries}.values())


def pack(hub: Hub, site: str, file: Path) -> list[Release]:
    """Write the site's live releases to a file for `edge-agent install`, and return those that will run."""
    check_site(site)
    if file.exists():
        raise DiascreenError(f"{file} exists. Choose another name.")
    offer = current(hub, site)
    statements = (Release.model_validate_json(signed.statement) for signed in offer.releases)
    chosen = {one.task: one for one in sorted(statements, key=lambda one: (bool(one.parts), bool(one.site)))}
    if not chosen:
        raise DiascreenError(f"Nothing has been released to {site}, or to the fleet.")
    digests = {part.digest for release in chosen.values() for part in release.parts.values()}
    write_releases(file, offer, {name: hub.parts.read(name) for name in sorted(digests)})
    return list(chosen.values())


def is_released_to(hub: Hub, site: str, part_digest: str) -> bool:
    query = release_parts.join(releases).select().where(release_parts.c.digest == part_digest, _is_for(site))
    with hub.database.reading() as connection:
        return connection.execute(query.where(releases.c.signature.is_not(None)).limit(1)).first() is not None


def _is_for(site: str) -> sa.ColumnElement[bool]:
    return sa.or_(releases.c.site == site, releases.c.site.is_(None))
