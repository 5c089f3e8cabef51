"""Which files are scans, and their bytes."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from edge_agent.errors import Rejected

MAX_FILE_BYTES = 200 * 2**20
MAX_SERIES_BYTES = 512 * 2**20
FILE_TOO_LARGE = f"The file is over the limit of {MAX_FILE_BYTES >> 20} MB. Export it smaller."

_SIDE_NAMES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "dicomdir"}
_SIDE_SUFFIXES = {".aae", ".crdownload", ".filepart", ".lnk", ".part", ".tmp", ".xmp"}


def is_side_file(path: Path) -> bool:
    """Whether a system or a copy in progress left this beside the scans."""
    name = path.name.lower()
    return name.startswith((".", "~$")) or name in _SIDE_NAMES or path.suffix.lower() in _SIDE_SUFFIXES


def is_dicom(content: bytes) -> bool:
    """Some archives leave out the preamble, and start with an early tag of group 2 or 8."""
    return content[128:132] == b"DICM" or (content[:2] in (b"\2\0", b"\x08\0") and content[3:4] == b"\0")


def find_scans(paths: Iterable[str | Path]) -> Iterator[Path]:
    """Each path that is not a folder, and all below those that are, less side files.

    A folder that cannot be listed is yielded itself, so that it is reported and not passed over.
    """
    for path in map(Path, paths):
        yield from _below(path, frozenset())


def _below(path: Path, above: frozenset[str]) -> Iterator[Path]:
    try:
        entries = sorted(path.iterdir())
    except OSError:
        yield path
        return
    if (real := os.path.realpath(path)) not in above:  # a link may lead back up
        for entry in entries:
            if not is_side_file(entry):
                yield from _below(entry, above | {real})


def read_scan(source: str | Path | bytes) -> bytes:
    if isinstance(source, bytes):
        _check_size(len(source))
        return source
    path = Path(source)
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise Rejected("This is not a file that can be read. Check the path and its permissions.")
        _check_size(size)
        return path.read_bytes()
    except OSError as error:
        raise Rejected(f"The file cannot be read ({error.strerror}). Check it and send it again.") from error


def _check_size(size: int) -> None:
    if size == 0:
        raise Rejected("The file is empty. Export it from the camera again.")
    if size > MAX_FILE_BYTES:
        raise Rejected(FILE_TOO_LARGE)
