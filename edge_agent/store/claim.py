"""One agent a home. The system frees the lock when its holder dies, so none is ever stale."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from edge_agent.errors import DiascreenError

LOCK = "agent.lock"


@contextmanager
def claim(home: Path) -> Iterator[None]:
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        held = FileLock(home / LOCK).acquire(timeout=1)  # `is_claimed` holds it for a moment
    except Timeout as error:
        raise DiascreenError(f"An agent already runs in {home}. Stop it, or give another --home.") from error
    with held:
        yield


def is_claimed(home: Path) -> bool:
    if not (home / LOCK).exists():
        return False
    try:
        with FileLock(home / LOCK, timeout=0.1):
            return False
    except Timeout:
        return True
