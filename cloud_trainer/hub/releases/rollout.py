"""A release's way out: held for a person if need be, then on canaries, then live."""

import json
import math
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import Any

from cloud_trainer.hub.fleet import SILENT_AFTER
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.invites import check_site
from cloud_trainer.hub.releases.ledger import Ledger, Row, State, keep, numbered, release_of
from cloud_trainer.hub.store import audit
from edge_agent.bundle import Bundle, Manifest
from edge_agent.bundle.signature import Release
from edge_agent.errors import DiascreenError

LEAST_PATIENTS = 30
LEAST_SPECIFICITY = 0.5


def shortfall(manifest: Manifest) -> str | None:
    """Why the bundle is not fit to release, if it is not."""
    if manifest.evaluation is None:
        return "The bundle has never been evaluated."
    found, required = manifest.evaluation.sensitivity, manifest.decision.required_sensitivity
    if found < required:
        return f"The bundle's sensitivity is {found:.2%}, under the {required:.2%} that it requires."
    if (specificity := manifest.evaluation.specificity) < LEAST_SPECIFICITY:
        return f"The bundle's specificity is {specificity:.2%}: it refers most healthy scans."
    if (patients := manifest.evaluation.patients) < LEAST_PATIENTS:
        return f"The bundle was evaluated on {patients} patients, not the {LEAST_PATIENTS} needed."
    return None


def publish(
    hub: Hub,
    bundle: Bundle,
    site: str | None = None,
    *,
    force: bool = False,
    provenance: Mapping[str, Any] = {},
    canary: float = 1.0,
    hold: str | None = None,
    actor: str = audit.OPERATOR,
) -> Release:
    """Release `bundle` to `site`, or to the fleet. One with a `shortfall` needs `force`.

    `provenance` records its data, seed, parent and figures, as JSON values. `canary` is the share of devices
    that get it before it is promoted. With `hold`, which says why, it waits for `approve`.
    """
    if site is not None:
        check_site(site)
    if not 0 < canary <= 1:
        raise DiascreenError("The canary share is above 0, and at most 1.")
    if not force and (problem := shortfall(bundle.manifest)):
        raise DiascreenError(f"{problem} To release it all the same, add --force.")
    # PostgreSQL's JSON has no NaN, which a figure from too few scans may be.
    record = json.loads(json.dumps(dict(provenance)), parse_constant=lambda _: None)
    content = keep(hub, bundle)
    with hub.database.writing() as connection:
        ledger = Ledger(hub, connection, bundle.manifest.task, actor)
        row = ledger.add(site, content, provenance=record, canary_share=canary, reason=hold)
        if hold is None:
            _start(ledger, row)
        ledger.note("release" if hold is None else "hold", row)
    return release_of(row)


def approve(hub: Hub, number: int, person: str) -> Release:
    """Send out a release that is held, to its canaries first."""
    with _deciding(hub, number, "held", person, "approve") as (ledger, row):
        _start(ledger, row, approved_by=person)
    return release_of(row)


def decline(hub: Hub, number: int, person: str) -> Release:
    with _deciding(hub, number, "held", person, "decline") as (ledger, row):
        ledger.mark(row, "declined")
    return release_of(row)


def promote(hub: Hub, number: int, actor: str = audit.OPERATOR) -> Release:
    """Offer a release that is on canaries to all of its audience."""
    with _deciding(hub, number, "canary", actor, "promote") as (ledger, row):
        ledger.start(row, "live")
    return release_of(row)


@contextmanager
def _deciding(hub: Hub, number: int, state: State, actor: str, action: str) -> Iterator[tuple[Ledger, Row]]:
    if not actor.strip():
        raise DiascreenError("Say who decides.")
    with hub.database.writing() as connection:
        row = numbered(connection, number)
        if row.state != state:
            problem = f"Cannot {action} release {number}: its state is {row.state}, not {state}."
            raise DiascreenError(f"{problem} {row.reason}" if row.reason else problem)
        ledger = Ledger(hub, connection, row.task, actor)
        yield ledger, row
        ledger.note(action, row)


def _start(ledger: Ledger, row: Row, **columns: object) -> None:
    live = ledger.find("live", row.site)
    canaries = _canaries(ledger, row)
    state = "canary" if canaries else "live"
    ledger.start(row, state, canaries=canaries, previous=live and live.number, **columns)  # type: ignore[arg-type]


def _canaries(ledger: Ledger, row: Row) -> list[str]:
    """Drawn from the devices that would run the release, those online first. None, if it would be all."""
    devices = ledger.audience(row.site)
    online = datetime.now(timezone.utc) - SILENT_AFTER
    devices.sort(key=lambda device: (not (device.seen_at and device.seen_at > online), random.random()))
    names = [device.name for device in devices]
    chosen = set(names[: max(1, math.ceil(round(row.canary_share * len(names), 6)))])
    # The last release's canaries cannot go back to the live one, whose number is lower.
    if last := ledger.find("canary", row.site):
        chosen.update(last.canaries)
    return [] if chosen.issuperset(names) else sorted(chosen)
