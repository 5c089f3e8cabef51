"""Where `follow` stopped."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically


class _Saved(BaseModel):
    format: Literal[1] = 1
    cursor: str = ""


class Bookmark:
    def __init__(self, file: Path) -> None:
        self._file = file
        try:
            self._saved = _Saved.model_validate_json(file.read_bytes()) if file.exists() else _Saved()
        except ValidationError as error:
            raise DiascreenError(f"{file} is damaged. Remove it to follow from the first result.") from error
        self.cursor = self._saved.cursor

    def save(self) -> None:
        if self.cursor != self._saved.cursor:
            saved = _Saved(cursor=self.cursor)
            write_atomically(self._file, saved.model_dump_json().encode())
            self._saved = saved


@contextmanager
def open_bookmark(home: Path, name: str) -> Iterator[Bookmark]:
    """One of the home's bookmarks, saved on the way out. Two followers of one would each miss results."""
    lock = FileLock(home / f"{name}.lock", thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise DiascreenError(f"Another `follow` is running in {home}.") from error
    try:
        bookmark = Bookmark(home / f"{name}.json")
        try:
            yield bookmark
        finally:
            bookmark.save()
    finally:
        lock.release()
