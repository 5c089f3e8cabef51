"""Bundle parts on disk, each named by its hash, and their download."""

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from edge_agent.bundle import digest
from edge_agent.bundle.signature import Part
from edge_agent.errors import BundleError
from edge_agent.files import write_atomically

Fetch = Callable[[str, int], Iterable[bytes]]
"""Gives the chunks of the part with this digest, from this offset on."""


class Parts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, part: Part) -> bytes | None:
        """None if it is missing or damaged."""
        try:
            content = (self._folder / part.digest).read_bytes()
        except OSError:
            return None
        return content if digest(content) == part.digest else None

    def save(self, content: bytes) -> bytes:
        write_atomically(self._folder / digest(content), content)
        return content

    def download(self, part: Part, fetch: Fetch) -> bytes:
        """Goes on from where an interrupted download stopped."""
        self._folder.mkdir(parents=True, exist_ok=True)
        partial = self._folder / f"{part.digest}.partial"
        with partial.open("ab") as file:
            if file.tell() < part.size:
                for chunk in fetch(part.digest, file.tell()):
                    file.write(chunk)
                    if file.tell() > part.size:
                        break
            file.flush()
            os.fsync(file.fileno())
        content = partial.read_bytes()
        if digest(content) != part.digest:
            partial.unlink()
            raise DamagedDownload("A downloaded part is not the one that was signed.")
        partial.replace(self._folder / part.digest)
        return content

    def keep_only(self, digests: Collection[str]) -> None:
        for file in self._folder.iterdir():
            if file.name not in digests:
                file.unlink()


class DamagedDownload(BundleError):
    """Unlike a fault in the release itself, this may not happen again."""
