"""Where `follow` stopped."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically
from edge_agent.locks import exclusive


class _Saved(BaseModel):
    format: Literal[1] = 1
    cursor: str = ""
    sites: list[str] = []


class Bookmark:
    def __init__(self, file: Path, sites: Sequence[str]) -> None:
        self._file, self._sites = file, list(sites)
        try:
            self._saved = _Saved.model_validate_json(file.read_bytes()) if file.exists() else _Saved()
        except ValidationError as error:
            raise DiascreenError(f"{file} is damaged. Remove it to follow from the first result.") from error
        # A home that has enrolled again, for a further site, has followed none of that site's past.
        self.cursor = self._saved.cursor if set(sites) <= set(self._saved.sites) else ""

    def save(self) -> None:
        if (saved := _Saved(cursor=self.cursor, sites=self._sites)) != self._saved:
            write_atomically(self._file, saved.model_dump_json().encode())
            self._saved = saved


@contextmanager
def open_bookmark(home: Path, name: str, sites: Sequence[str]) -> Iterator[Bookmark]:
    """One of the home's bookmarks, saved on the way out. Two followers of one would each miss results."""
    with exclusive(home / f"{name}.lock", 0, f"Another `follow` is running in {home}."):
        bookmark = Bookmark(home / f"{name}.json", sites)
        try:
            yield bookmark
        finally:
            bookmark.save()
