"""The ways in which scans reach the daemon. The listeners are slow to import, and are imported on demand."""

from edge_agent.intake.folder import WatchedFolder
from edge_agent.intake.pattern import PathPattern
from edge_agent.intake.protocol import Intake

__all__ = ["Intake", "PathPattern", "WatchedFolder"]
