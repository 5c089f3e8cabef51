"""What comes down from the hub: each task's model, amended records, and what retraining asks for."""

from edge_agent.updates.amendments import AmendmentFollower
from edge_agent.updates.learning import Contributor
from edge_agent.updates.models import Models
from edge_agent.updates.shadow import ShadowRun
from edge_agent.updates.watcher import ReleaseWatcher

__all__ = ["AmendmentFollower", "Contributor", "Models", "ReleaseWatcher", "ShadowRun"]
