"""Each site's estimates, beside the sensitivity that their models were set for."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from cloud_trainer.hub.estimates import Estimate, over_time
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.releases.ledger import release_of
from cloud_trainer.hub.releases.offers import starter
from cloud_trainer.hub.store import tables
from cloud_trainer.hub.store.tables import releases, results
from edge_agent.bundle import MANIFEST, Manifest
from edge_agent.decision import CLASSES

_LAST = sa.select(sa.func.max(results.c.position)).where(results.c.site == sa.bindparam("site"))
_END = sa.select(tables.hub.c.epoch, _LAST.scalar_subquery())


@dataclass(frozen=True)
class Measured:
    site: str
    task: str
    estimate: Estimate
    required: float | None
    """None for a model that the hub has never held."""

    @property
    def falls_short(self) -> bool:
        """Beyond doubt: its whole interval lies under the requirement."""
        found = self.estimate.sensitivity
        return bool(found and self.required and found.high < self.required)


class Accuracy:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._estimates: dict[tuple[str, bool], tuple[object, dict[str, list[Estimate]]]] = {}
        self._required: dict[str, float] = {}
        self._starters_read: set[str] = set()

    def monthly(self, site: str, since: datetime) -> dict[str, list[Measured]]:
        """By task, oldest first."""
        return self._measure(site, since, monthly=True)

    def current(self, site: str, since: datetime) -> list[Measured]:
        """For each task, the models that graded on its last day of screening: two, during a trial."""
        current = []
        for found in self._measure(site, since, monthly=False).values():
            last = max(one.estimate.last_day for one in found)
            current += [one for one in found if one.estimate.last_day == last]
        return current

    def _measure(self, site: str, since: datetime, *, monthly: bool) -> dict[str, list[Measured]]:
        """Every change to a scan moves it to the end, so estimates hold while the site's end stays."""
        with self._hub.database.snapshot() as connection:
            basis = since, *connection.execute(_END, {"site": site}).one()
            kept = self._estimates.get((site, monthly))
            if not kept or kept[0] != basis:
                fresh = {task: over_time(connection, site, task, since, monthly=monthly) for task in CLASSES}
                kept = self._estimates[site, monthly] = basis, fresh
            return {
                task: [Measured(site, task, e, self._requirement(connection, task, e.model)) for e in found]
                for task, found in kept[1].items()
                if found
            }

    def _requirement(self, connection: sa.Connection, task: str, model: str) -> float | None:
        """A model's ID covers its manifest, so what is found once holds for good."""
        if model not in self._required:
            if row := connection.execute(releases.select().where(releases.c.model == model)).first():
                content = self._hub.parts.read(release_of(row).parts[MANIFEST].digest)
                self._required[model] = Manifest.model_validate_json(content).decision.required_sensitivity
            elif task not in self._starters_read:
                if bundle := starter(task):
                    self._required[bundle.id] = bundle.manifest.decision.required_sensitivity
                self._starters_read.add(task)
        return self._required.get(model)
