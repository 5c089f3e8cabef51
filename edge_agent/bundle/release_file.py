"""A site's releases in one zip file, for a device with no link. Only the signatures in it are trusted."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from google.protobuf.message import DecodeError

from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically
from edge_agent.wire.limits import CHUNK_BYTES, MAX_BATCH_BYTES
from edge_agent.wire.v1.releases_pb2 import CurrentReleases
from edge_agent.zips import pack

_STATEMENTS = "releases.v1"


def write_releases(path: Path, current: CurrentReleases, parts: Mapping[str, bytes]) -> None:
    """`parts` is by digest."""
    write_atomically(path, pack({_STATEMENTS: current.SerializeToString(), **parts}))


class ReleaseFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._member(_STATEMENTS) as member:
            self.current = CurrentReleases.FromString(member.read(MAX_BATCH_BYTES))

    def fetch(self, digest: str, offset: int) -> Iterator[bytes]:
        with self._member(digest) as member:
            member.seek(offset)
            yield from iter(lambda: member.read(CHUNK_BYTES), b"")

    @contextmanager
    def _member(self, name: str) -> Iterator[IO[bytes]]:
        try:
            with zipfile.ZipFile(self._path) as archive, archive.open(name) as member:
                if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
                    raise ValueError("it would be inflated without bound")
                yield member
        except (
            zipfile.BadZipFile,
            DecodeError,
            KeyError,
            EOFError,
            OSError,
            RuntimeError,
            ValueError,
        ) as error:
            raise DiascreenError(
                f"{self._path} is not a whole file of signed releases. Make one with `cloud-trainer pack`."
            ) from error
