"""Which model a device runs, and how a release replaces it."""

from edge_agent.updates.model import CurrentModel
from edge_agent.updates.watcher import ReleaseWatcher

__all__ = ["CurrentModel", "ReleaseWatcher"]
