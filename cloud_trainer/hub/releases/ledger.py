"""One task's releases, within a transaction.

The fleet and each site is an audience with a line of releases of its own, of which at most one is live and
one on canaries. Within a line, the number that a device is offered only rises.
"""

from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any, Literal, TypeAlias

import sqlalchemy as sa

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.store import audit, tables
from cloud_trainer.hub.store.tables import members, release_parts, releases
from edge_agent.bundle import Bundle
from edge_agent.bundle.signature import Release
from edge_agent.errors import DiascreenError

State = Literal["held", "canary", "live", "superseded", "rolled-back", "declined"]
Row: TypeAlias = "sa.Row[Any]"
Content = Mapping[str, Any]
"""A release's `model`, `backbone_id` and `parts`."""

NOTHING: Content = {"model": None, "backbone_id": None, "parts": {}}


def keep(hub: Hub, bundle: Bundle) -> Content:
    for part in bundle.parts.values():
        hub.parts.add(part)
    return {"model": bundle.id, "backbone_id": bundle.backbone_id, "parts": Release.of(bundle, 1).parts}


def release_of(row: Row) -> Release:
    return Release.model_validate_json(row.statement)


def content_of(row: Row) -> Content:
    return {"model": row.model, "backbone_id": row.backbone_id, "parts": release_of(row).parts}


def numbered(connection: sa.Connection, number: int) -> Row:
    query = releases.select().where(releases.c.number == number)
    if not (0 < number < 2**31 and (row := connection.execute(query).one_or_none())):
        raise DiascreenError(f"There is no release {number}. `cloud-trainer releases` lists them.")
    return row


class Ledger:
    """To change anything, `connection` comes from `Database.writing`."""

    def __init__(self, hub: Hub, connection: sa.Connection, task: str, actor: str = audit.OPERATOR) -> None:
        self.connection, self.task = connection, task
        self._hub, self._actor = hub, actor

    def each(self, state: State) -> list[Row]:
        return list(self.connection.execute(self._in(state).order_by(releases.c.number)))

    def find(self, state: State, site: str | None) -> "Row | None":
        return self.connection.execute(self._in(state).where(releases.c.site == site)).first()

    def running(self, site: str | None) -> "Row | None":
        """The site's live release, else the fleet's. None is the starter."""
        rows = (self.find("live", audience) for audience in (site, None))
        return next((row for row in rows if row and row.model), None)

    def audience(self, site: str | None) -> list[Row]:
        """The site's devices. For the fleet, those at sites with no release of their own."""
        own = {live.site for live in self.each("live") if live.model}
        enrolled = members.c.certificate.is_not(None), members.c.revoked_at.is_(None)
        devices = self.connection.execute(members.select().where(members.c.role == "device", *enrolled))
        return [one for one in devices if (one.sites[0] == site if site else one.sites[0] not in own)]

    def add(self, site: str | None, content: Content, **columns: object) -> Row:
        """A release that is held, and so unsigned."""
        if earlier := self.find("held", site):
            self.mark(earlier, "superseded", reason="A later release took its place before approval.")
        number = self.connection.execute(sa.select(tables.hub.c.last_release)).scalar_one() + 1
        release = Release(number=number, task=self.task, site=site, parts=content["parts"])
        values = {"provenance": {}, "pinned": False, "canary_share": 1.0, "canaries": []} | columns
        self.connection.execute(
            releases.insert().values(
                number=number,
                created_at=datetime.now(timezone.utc),
                task=self.task,
                site=site,
                model=content["model"],
                backbone_id=content["backbone_id"],
                state="held",
                actor=self._actor,
                parent=self._model_at(site),
                statement=release.model_dump_json().encode(),
                **values,
            )
        )
        if digests := {part.digest for part in release.parts.values()}:
            self.connection.execute(
                release_parts.insert(), [{"digest": d, "number": number} for d in digests]
            )
        self.connection.execute(tables.hub.update().values(last_release=number))
        return numbered(self.connection, number)

    def start(self, row: Row, state: Literal["canary", "live"], **columns: object) -> None:
        """Sign a release and offer it, in place of its audience's last."""
        for earlier in (
            self.find("canary", row.site),
            self.find("live", row.site) if state == "live" else None,
        ):
            if earlier and earlier.number != row.number:
                self.mark(earlier, "superseded")
        signature = release_of(row).sign(self._hub.keys.release_key).signature
        released_at = row.released_at or datetime.now(timezone.utc)
        self.mark(row, state, signature=signature, released_at=released_at, **columns)
        if state == "live" and row.site is None and row.model != row.parent:
            for pin in self.each("live"):
                if pin.pinned:
                    why = f"The fleet has moved on, to release {row.number}."
                    self.start(self.add(pin.site, NOTHING, reason=why), "live")
        for held in self.each("held"):
            if held.parent != self._model_at(held.site):
                self.mark(held, "superseded", reason="The model that it was to replace no longer runs.")

    def mark(self, row: Row, state: State, **columns: object) -> None:
        change = releases.update().where(releases.c.number == row.number)
        self.connection.execute(change.values(state=state, **columns))
        self.connection.execute(tables.hub.update().values(rollouts=tables.hub.c.rollouts + 1))

    def note(self, action: str, row: Row) -> None:
        detail = f"{row.number}: {row.model or 'withdrawn'}"
        audit.note(self.connection, self._actor, action, row.site, detail=detail)

    def _model_at(self, site: str | None) -> str | None:
        row = self.running(site)
        return row.model if row else None

    def _in(self, state: State) -> sa.Select[Any]:
        return releases.select().where(releases.c.state == state, releases.c.task == self.task)
