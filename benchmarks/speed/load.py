"""Loads: clients that each send their next photo as soon as they have an answer."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count, takewhile

from benchmarks.speed.servers import Memory, Send, Server

CLIENTS = 8


def drive(send: Send, photos: Sequence[bytes], clients: int, more: Callable[[int], bool]) -> list[float]:
    """Send for as long as `more` of the scan's number. Returns the seconds that each took."""
    numbers = count()

    def client(_: int) -> list[float]:
        taken = []
        for number in takewhile(more, numbers):
            started = time.perf_counter()
            send(photos[number % len(photos)])
            taken.append(time.perf_counter() - started)
        return taken

    with ThreadPoolExecutor(clients) as pool:
        return [seconds for taken in pool.map(client, range(clients)) for seconds in taken]


def until(seconds: float, least: int = 1) -> Callable[[int], bool]:
    deadline = time.perf_counter() + seconds
    return lambda number: number < least or time.perf_counter() < deadline


def throughput(send: Send, photos: Sequence[bytes], seconds: float, clients: int = CLIENTS) -> float:
    """Scans a second, until the last answer."""
    started = time.perf_counter()
    return len(drive(send, photos, clients, until(seconds))) / (time.perf_counter() - started)


def memory_during(server: Server, load: Callable[[], object], every: float) -> Iterator[Memory]:
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(load)
        while True:
            yield server.memory()
            if wait([running], every).done:
                break
        running.result()
