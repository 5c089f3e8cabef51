"""Bundle parts, each kept once under its SHA-256."""

from cloud_trainer.hub.store.files import Files
from edge_agent.bundle import digest


class Parts(Files):
    def __init__(self, url: str) -> None:
        super().__init__(url, "bundle parts")

    def add(self, content: bytes) -> None:
        self.write(digest(content), content)
