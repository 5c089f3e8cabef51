"""Bundle parts on disk, each named by its hash, and their download."""

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from edge_agent.bundle import Bundle, digest
from edge_agent.bundle.signature import Part, Release
from edge_agent.errors import BundleError
from edge_agent.files import write_atomically

Fetch = Callable[[str, int], Iterable[bytes]]
"""Gives the chunks of the part with this digest, from this offset on."""


class Parts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def assemble(self, release: Release) -> Bundle:
        """Raises BundleError if a part is missing or damaged."""
        return release.assemble({name: self._read(part) or b"" for name, part in release.parts.items()})

    def obtain(self, release: Release, running: Bundle | None, fetch: Fetch) -> None:
        """Fetch only what is neither here nor in the running bundle."""
        at_hand = {digest(content): content for content in running.parts.values()} if running else {}
        for part in release.parts.values():
            if self._read(part) is not None:
                continue
            if part.digest in at_hand:
                write_atomically(self._folder / part.digest, at_hand[part.digest])
            else:
                self._download(part, fetch)

    def keep_only(self, digests: Collection[str]) -> None:
        for file in self._folder.glob("*"):
            if file.stem not in digests:
                file.unlink()

    def _read(self, part: Part) -> bytes | None:
        try:
            content = (self._folder / part.digest).read_bytes()
        except OSError:
            return None
        return content if digest(content) == part.digest else None

    def _download(self, part: Part, fetch: Fetch) -> None:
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
        if digest(partial.read_bytes()) != part.digest:
            partial.unlink()
            raise DamagedDownload("A part that came is not the one that was signed.")
        partial.replace(self._folder / part.digest)


class DamagedDownload(BundleError):
    """Unlike a fault in the release itself, this may not happen again."""
