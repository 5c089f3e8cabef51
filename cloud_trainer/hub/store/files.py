"""Files in a folder, or anywhere else that fsspec reaches."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically


class Files:
    def __init__(self, url: str, contents: str) -> None:
        self._title = f"store of {contents}"
        try:
            self._files, self._root = fsspec.core.url_to_fs(url)
        except (ValueError, ImportError) as error:
            raise DiascreenError(f"Cannot open the {self._title}: {error}") from error

    def write(self, name: str, content: bytes) -> None:
        path = f"{self._root}/{name}"
        if isinstance(self._files, LocalFileSystem):
            # fsspec neither syncs nor renames; object stores need not.
            write_atomically(Path(path), content, 0o600)
        else:
            with self._as_os_error():
                self._files.pipe_file(path, content)

    def read(self, name: str, offset: int = 0, size: int = -1) -> bytes:
        """Up to `size` bytes, or all; none past the end."""
        with self._as_os_error(), self._files.open(f"{self._root}/{name}", "rb", cache_type="none") as file:
            file.seek(offset)
            return bytes(file.read(size))

    def delete(self, name: str) -> None:
        """Whether or not it is there."""
        with self._as_os_error(), suppress(FileNotFoundError):
            self._files.rm(f"{self._root}/{name}")

    @contextmanager
    def _as_os_error(self) -> Iterator[None]:
        """Each driver has errors of its own, such as botocore's for missing credentials."""
        try:
            self._files.invalidate_cache()  # a listing from before another replica's write would hide a file
            yield
        except Exception as error:
            raise OSError(f"The {self._title} failed: {error!r}") from error
