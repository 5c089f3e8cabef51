"""One holder at a time, across processes. The system frees a lock when its holder dies, so none is stale."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from edge_agent.errors import DiascreenError


@contextmanager
def exclusive(file: Path, seconds: float, refusal: str) -> Iterator[None]:
    """Hold the lock, or raise DiascreenError with `refusal` if it is still another's after `seconds`."""
    try:
        # Not thread-local: a generator that holds it may be closed from another thread.
        held = FileLock(file, thread_local=False).acquire(timeout=seconds)
    except Timeout as error:
        raise DiascreenError(refusal) from error
    with held:
        yield
