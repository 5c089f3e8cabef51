"""How a device stands, read from its home, whether or not its agent runs."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_agent.identity import Identity
from edge_agent.store import Store, is_claimed

_LASTING_NOTES = ("tasks", "model", "model_source")
LIVE_NOTES = ("runtime", "link", "updates", "amendments", "learning", "page", "dicom", "grpc", "pacs", "disk")


@dataclass(frozen=True, kw_only=True)
class DeviceStatus:
    """docs/operations.md describes each field."""

    running: bool
    device: str | None = None
    site: str | None = None
    hub: str | None = None
    link: str | None = None
    tasks: str | None = None
    model: str | None = None
    model_source: str | None = None
    runtime: str | None = None
    updates: str | None = None
    amendments: str | None = None
    learning: str | None = None
    page: str | None = None
    dicom: str | None = None
    grpc: str | None = None
    pacs: str | None = None
    disk: str | None = None
    results: int = 0
    pending: int = 0
    acknowledged: int = 0
    refused: int = 0
    pending_reports: int = 0
    urgent: int = 0
    unassigned: int = 0
    to_review: int = 0


def device_status(home: Path) -> DeviceStatus:
    running, identity = is_claimed(home), Identity.find(home)
    if store := Store.find(home):
        with closing(store):
            return describe(store, identity, running)
    return describe(None, identity, running)


def describe(store: Store | None, identity: Identity | None, running: bool) -> DeviceStatus:
    known: dict[str, Any] = {}
    if identity:
        known |= {"device": identity.name, "site": identity.site, "hub": identity.address}
    if store:
        notes, waiting = store.notes(), store.cases.counts()
        known |= {
            topic: notes.get(topic) or None for topic in _LASTING_NOTES + (LIVE_NOTES if running else ())
        }
        known |= store.outbox.counts() | {
            "results": store.count(),
            "pending_reports": store.reports.count(),
            "urgent": waiting["alert"],
            "unassigned": waiting["unassigned"],
            "to_review": waiting["awaits_review"],
        }
    return DeviceStatus(running=running, **known)
