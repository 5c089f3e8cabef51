"""The ways in which scans reach the daemon."""

from edge_agent.intake.folder import WatchedFolder
from edge_agent.intake.pattern import PathPattern
from edge_agent.intake.protocol import Desk, Intake

__all__ = ["Desk", "Intake", "PathPattern", "WatchedFolder"]
