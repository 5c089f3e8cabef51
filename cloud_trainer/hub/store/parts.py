"""Bundle parts, each kept once under its SHA-256, in a folder or anywhere else that fsspec reaches."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from edge_agent.bundle import digest
from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically


class Parts:
    def __init__(self, url: str) -> None:
        try:
            self._files, self._root = fsspec.core.url_to_fs(url)
        except (ValueError, ImportError) as error:
            raise DiascreenError(f"Cannot open the store of bundle parts: {error}") from error

    def add(self, content: bytes) -> None:
        path = f"{self._root}/{digest(content)}"
        if isinstance(self._files, LocalFileSystem):
            write_atomically(Path(path), content)  # fsspec neither syncs nor renames; object stores need not
        else:
            with _as_os_error():
                self._files.pipe_file(path, content)

    def read(self, part_digest: str, offset: int = 0, size: int = -1) -> bytes:
        """Up to `size` bytes, or all; none past the end."""
        with _as_os_error(), self._files.open(f"{self._root}/{part_digest}", "rb", cache_type="none") as file:
            file.seek(offset)
            return bytes(file.read(size))


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Each driver has errors of its own, such as botocore's for missing credentials."""
    try:
        yield
    except Exception as error:
        raise OSError(f"The store of bundle parts failed: {error!r}") from error
