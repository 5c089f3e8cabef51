"""Every release: where it came from, how it stands, and how it fared on devices."""

from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.releases.ledger import Ledger, State
from cloud_trainer.hub.store.tables import releases, trials


@dataclass(frozen=True)
class Trial:
    """A device's last word on a release."""

    device: str
    site: str
    reported_at: datetime
    failure: str | None
    """Why the device does not run it: a failed self-test, or a crash."""
    shadow: dict[str, Any] | None
    """How it differed from the model before it on the device's recent scans: `scans`, `newly_referred`,
    `newly_routine`, `newly_retake` and `score_shift`."""


@dataclass(frozen=True)
class Entry:
    number: int
    task: str
    site: str | None
    """None is the fleet."""
    model: str | None
    """None withdraws: a site then follows the fleet, and the fleet runs the starter."""
    backbone_id: str | None
    state: State
    reason: str | None
    """Why it was held, rolled back or dropped, or why it undid another."""
    created_at: datetime
    released_at: datetime | None
    """When a device could first have it."""
    actor: str
    approved_by: str | None
    provenance: dict[str, Any]
    parent: str | None
    """The model that its audience ran when it was made. None is the starter."""
    previous: int | None
    """The release whose model a rollback brings back."""
    undoes: int | None
    """For a rollback, the release that it undid."""
    pinned: bool
    """It keeps a site on an earlier model of the fleet's, until the fleet's model changes."""
    canary_share: float
    canaries: list[str]
    trials: list[Trial]

    @property
    def summary(self) -> str | None:
        """The trials, in a line."""
        shadows = [trial.shadow for trial in self.trials if trial.shadow]
        failed = sum(trial.failure is not None for trial in self.trials)
        counts = "{scans} recent scans: {newly_referred} newly referred, {newly_routine} newly routine"
        totals = {
            name: sum(one[name] for one in shadows) for name in ("scans", "newly_referred", "newly_routine")
        }
        line = f"{len(self.trials) - failed} took it, {failed} failed; {counts.format(**totals)}"
        return line if self.trials else None

    def to_json(self) -> dict[str, Any]:
        def plain(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {
                name: x.isoformat(timespec="seconds") if isinstance(x, datetime) else x for name, x in pairs
            }

        return asdict(self, dict_factory=plain)


def history(hub: Hub, task: str | None = None, site: str | None = None) -> list[Entry]:
    """Oldest first. With `site`, that site's releases and the fleet's."""
    conditions = [] if task is None else [releases.c.task == task]
    if site is not None:
        conditions.append(sa.or_(releases.c.site == site, releases.c.site.is_(None)))
    with hub.database.snapshot() as connection:
        return _entries(connection, *conditions)


def live(hub: Hub, task: str, site: str | None) -> Entry | None:
    """The release behind `running`. None is the starter."""
    with hub.database.snapshot() as connection:
        row = Ledger(hub, connection, task).running(site)
        return _entries(connection, releases.c.number == row.number)[0] if row else None


def _entries(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Entry]:
    told: dict[int, list[Trial]] = {}
    for row in connection.execute(
        trials.select().join(releases).where(*conditions).order_by(trials.c.device)
    ):
        told.setdefault(row.number, []).append(Trial(*(getattr(row, field.name) for field in fields(Trial))))
    columns = [releases.c[field.name] for field in fields(Entry) if field.name != "trials"]
    rows = connection.execute(sa.select(*columns).where(*conditions).order_by(releases.c.number))
    return [Entry(**row._asdict(), trials=told.get(row.number, [])) for row in rows]
