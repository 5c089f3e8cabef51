"""Running a part of the daemon beside a test."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event


@contextmanager
def running(job):
    """Run `job(stop)` in a thread, and raise what it raised."""
    stop = Event()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(job, stop)
        try:
            yield
        finally:
            stop.set()
            future.result(timeout=60)
