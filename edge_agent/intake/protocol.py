"""What every intake is. Each is made with the `Desk` that takes its scans."""

from threading import Event
from typing import Protocol


class Intake(Protocol):
    def run(self, stop: Event) -> None:
        """Take scans until `stop` is set."""
