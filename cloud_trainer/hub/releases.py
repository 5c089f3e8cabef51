"""Signing a bundle for a site or the fleet, and finding what a site should run."""

from datetime import datetime, timezone

import sqlalchemy as sa

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.invites import check_site
from cloud_trainer.hub.store import audit, tables
from cloud_trainer.hub.store.tables import release_parts, releases
from edge_agent.bundle import Bundle, Manifest
from edge_agent.bundle.signature import Release
from edge_agent.errors import DiascreenError
from edge_agent.wire.v1.releases_pb2 import CurrentReleases, SignedRelease


def shortfall(manifest: Manifest) -> str | None:
    """Why the bundle is not fit to release, if it is not."""
    if manifest.evaluation is None:
        return "The bundle has never been evaluated."
    found, required = manifest.evaluation.sensitivity, manifest.decision.required_sensitivity
    if found < required:
        return f"The bundle's sensitivity is {found:.2%}, under the {required:.2%} that it requires."
    return None


def publish(hub: Hub, bundle: Bundle, site: str | None = None, *, force: bool = False) -> Release:
    """Release `bundle` to `site`, or to the fleet. One with a `shortfall` needs `force`."""
    if site is not None:
        check_site(site)
    if not force and (problem := shortfall(bundle.manifest)):
        raise DiascreenError(f"{problem} To release it all the same, add --force.")
    for content in bundle.parts.values():
        hub.parts.add(content)
    with hub.database.writing() as connection:
        number = connection.execute(sa.select(tables.hub.c.last_release)).scalar_one() + 1
        release = Release.of(bundle, number, site)
        signed = release.sign(hub.keys.release_key)
        connection.execute(
            releases.insert().values(
                number=number,
                released_at=datetime.now(timezone.utc),
                task=release.task,
                site=site,
                model=bundle.id,
                statement=signed.statement,
                signature=signed.signature,
            )
        )
        digests = {part.digest for part in release.parts.values()}
        connection.execute(release_parts.insert(), [{"digest": one, "number": number} for one in digests])
        connection.execute(tables.hub.update().values(last_release=number))
        audit.note(connection, audit.OPERATOR, "release", site, detail=f"{number}: {bundle.id}")
    return release


def current(hub: Hub, site: str) -> CurrentReleases:
    """For each task, the site's latest release, else the fleet's."""
    latest = sa.select(sa.func.max(releases.c.number)).where(_is_for(site))
    query = releases.select().where(releases.c.number.in_(latest.group_by(releases.c.task, releases.c.site)))
    with hub.database.reading() as connection:
        rows = connection.execute(query.order_by(releases.c.task, releases.c.site.is_not(None)))
        chosen = {row.task: SignedRelease(statement=row.statement, signature=row.signature) for row in rows}
    return CurrentReleases(releases=chosen.values())


def is_released_to(hub: Hub, site: str, part_digest: str) -> bool:
    query = release_parts.join(releases).select().where(release_parts.c.digest == part_digest, _is_for(site))
    with hub.database.reading() as connection:
        return connection.execute(query.limit(1)).first() is not None


def _is_for(site: str) -> sa.ColumnElement[bool]:
    return sa.or_(releases.c.site == site, releases.c.site.is_(None))
