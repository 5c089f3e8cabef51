"""Going back. Numbers only rise, so a rollback is a new release of old content."""

from dataclasses import dataclass

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.invites import check_site
from cloud_trainer.hub.releases.ledger import NOTHING, Ledger, Row, content_of, keep, numbered, release_of
from cloud_trainer.hub.releases.offers import assemble, starter
from cloud_trainer.hub.store import audit
from edge_agent.bundle import Bundle
from edge_agent.bundle.signature import Release
from edge_agent.errors import DiascreenError


@dataclass(frozen=True)
class _Step:
    undone: Row
    restored: "Row | None"
    pins: bool
    """The site is kept on an earlier model of the fleet's, until the fleet's model changes."""


def rollback(hub: Hub, task: str, site: str | None, reason: str, actor: str = audit.OPERATOR) -> Release:
    """Undo the last release of `task` that `site`, or the fleet, took up. Each call goes one step back.

    A site with a release of its own keeps it when the fleet's is undone. A site with none goes back alone.
    """
    if site is not None:
        check_site(site)
    with hub.database.writing() as connection:
        return undo(hub, Ledger(hub, connection, task, actor), site, reason)


def fallback(hub: Hub, task: str, site: str | None) -> Bundle | None:
    """What would run after `rollback`. None if there is nothing to undo, or no model would be left."""
    with hub.database.snapshot() as connection:
        ledger = Ledger(hub, connection, task)
        if not (step := _plan(ledger, site)):
            return None
        row = step.restored
        if site and not step.pins and not (row and row.model):
            row = ledger.running(None)
    return assemble(hub, row) if row and row.model else starter(task)


def undo(hub: Hub, ledger: Ledger, site: str | None, reason: str) -> Release:
    if not (step := _plan(ledger, site)):
        raise DiascreenError(f"{site or 'The fleet'} has no release of {ledger.task!r} to roll back.")
    content = content_of(step.restored) if step.restored else NOTHING
    if step.pins and not content["model"]:
        bundle = starter(ledger.task)
        if not bundle or bundle.id == step.undone.model:
            raise DiascreenError(f"{site} has no earlier model of {ledger.task!r} to go back to.")
        content = keep(hub, bundle)
    row = ledger.add(
        site,
        content,
        reason=reason,
        undoes=step.undone.number,
        previous=step.restored and step.restored.previous,
        pinned=step.pins,
        provenance=step.restored.provenance if step.restored else {},
    )
    if step.undone.site == site:
        ledger.mark(step.undone, "rolled-back", reason=reason)
    ledger.start(row, "live")
    ledger.note("rollback", row)
    return release_of(row)


def _plan(ledger: Ledger, site: str | None) -> _Step | None:
    if not (undone := ledger.find("canary", site) or ledger.running(site)):
        return None
    restored = numbered(ledger.connection, undone.previous) if undone.previous else None
    return _Step(undone, restored, undone.site != site or undone.pinned or bool(restored and restored.pinned))
