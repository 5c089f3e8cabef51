"""The device's database: results and what people add to them, kept photos, and the outboxes."""

from edge_agent.store.claim import claim, is_claimed
from edge_agent.store.database import StoreError
from edge_agent.store.outbox import Outbox
from edge_agent.store.results import Store
from edge_agent.store.screened import FileVersion

__all__ = ["FileVersion", "Outbox", "Store", "StoreError", "claim", "is_claimed"]
