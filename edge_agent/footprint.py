"""How much of the machine a process takes."""

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_MALLOC = {  # mallopt(3)
    -8: 1,  # M_ARENA_MAX: with a heap to each thread, each would keep a scan's worth of free memory
    -3: 4 * 2**20,  # M_MMAP_THRESHOLD: a photo's buffers are reused, and a larger scan's are given back
    -1: 16 * 2**20,  # M_TRIM_THRESHOLD
}
_scans: list[None] = []


def keep_small() -> None:
    """For a command, before it imports NumPy. A library must leave these choices to its host."""
    # Scans run side by side, so a library's own threads would only compete with them.
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
    sys.setswitchinterval(0.0005)  # a photo waits this long at each step while a series runs Python code
    for option, value in _MALLOC.items():
        _glibc("mallopt", option, value)


def give_back() -> None:
    """Return the heap's free pages to the system: a series leaves many, between those still in use."""
    _glibc("malloc_trim", 0)


def _glibc(name: str, *arguments: int) -> None:
    if function := getattr(_LIBC, name, None):  # other C libraries have no such settings
        function(*arguments)


@contextmanager
def one_more_scan() -> Iterator[None]:
    _scans.append(None)
    try:
        yield
    finally:
        _scans.pop()


def is_crowded() -> bool:
    """Whether this process has so many scans under way that splitting one between cores only adds work."""
    return 2 * len(_scans) > CORES


def side_by_side(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """As `map`, on several threads. It reads only a little ahead, and starts no thread for one item."""
    rest = iter(items)
    if len(first := list(islice(rest, threads + 1))) < 2:
        yield from map(function, first)
        return
    with ThreadPoolExecutor(threads) as pool:
        waiting = deque(pool.submit(function, item) for item in first)
        for item in rest:
            yield waiting.popleft().result()
            waiting.append(pool.submit(function, item))
        yield from (future.result() for future in waiting)
