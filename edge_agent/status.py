"""How a device stands, read from its home, whether or not its agent runs."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_agent.identity import Identity
from edge_agent.store import Store, is_claimed


@dataclass(frozen=True, kw_only=True)
class DeviceStatus:
    """docs/clinic.md describes each field."""

    running: bool
    device: str | None = None
    site: str | None = None
    hub: str | None = None
    link: str | None = None
    model: str | None = None
    model_source: str | None = None
    updates: str | None = None
    results: int = 0
    pending: int = 0
    acknowledged: int = 0
    refused: int = 0


def device_status(home: Path) -> DeviceStatus:
    running = is_claimed(home)
    known: dict[str, Any] = {}
    if identity := Identity.find(home):
        known |= {"device": identity.name, "site": identity.site, "hub": identity.address}
    if store := Store.find(home):
        with closing(store):
            notes = store.notes()
            current = ("model", "model_source", "link", "updates") if running else ("model", "model_source")
            known |= {topic: notes.get(topic) for topic in current}
            known |= {"results": store.count(), **store.outbox.counts()}
    return DeviceStatus(running=running, **known)
