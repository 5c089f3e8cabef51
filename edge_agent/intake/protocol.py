"""What every intake is, and what it hands its scans to."""

from pathlib import Path
from threading import Event
from typing import Protocol

from edge_agent.result import Result, Subject
from edge_agent.store import FileVersion


class Desk(Protocol):
    """Two steps, so that an intake can drop the result of a scan that was still being written."""

    def screen(self, source: Path | bytes, subject: Subject) -> Result:
        """Grade a scan, and keep nothing."""

    def commit(self, result: Result, source: FileVersion | None = None) -> Result:
        """Put a result safely on disk, and return the one that stands for its scan."""


class Intake(Protocol):
    def run(self, desk: Desk, stop: Event) -> None:
        """Take scans until `stop` is set."""
