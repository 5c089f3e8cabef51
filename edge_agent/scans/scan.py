"""One scan, which may be a file, several files or a row of a table. Whichever it is, it reads as bytes."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from edge_agent.result import Subject
from edge_agent.scans.finding import read_scan
from edge_agent.scans.subject import identify

Source = str | Path | bytes
"""A file, or its bytes."""


@dataclass(frozen=True)
class Scan:
    sources: tuple[Source, ...]
    """What it came from. The rows of a table share their file."""
    fault: str | None = None
    """Why it must be rejected, where that is known before it is prepared."""

    @property
    def name(self) -> str | None:
        """A result's `file`."""
        return None if isinstance(self.sources[0], bytes) else str(self.sources[0])

    def __str__(self) -> str:
        return self.name or "a scan"

    def read_bytes(self) -> bytes:
        """The whole scan, which can be kept and screened again. Raises `Rejected`."""
        return read_scan(self.sources[0])

    def identify(self, content: bytes, stated: Subject) -> Subject:
        return identify(content, stated)

    @property
    def stand_in(self) -> bytes:
        """What tells apart scans with no content to hash: two empty files are two photos to retake."""
        first = self.sources[0]
        return first if isinstance(first, bytes) else os.fsencode(Path(first).absolute())


def one_a_file(sources: Iterable[Source]) -> Iterator[Scan]:
    return (Scan((source,)) for source in sources)
