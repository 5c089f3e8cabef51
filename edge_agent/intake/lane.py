"""A queue of jobs that several threads work on, and in which a job may wait without holding a thread."""

import heapq
import time
from collections import deque
from collections.abc import Iterator
from itertools import count
from threading import Condition

Job = Iterator[float]
"""Work in short steps. After each it says how many seconds to wait before the next."""

_IDLE_SECONDS = 60.0


class Lane:
    def __init__(self) -> None:
        self._changed = Condition()
        self._numbers = count()
        self._waiting: list[tuple[float, int, Job]] = []
        self._ready: deque[Job] = deque()
        self._newest = True
        self._closed = False

    def add(self, job: Job, seconds: float = 0) -> None:
        with self._changed:
            heapq.heappush(self._waiting, (time.monotonic() + seconds, next(self._numbers), job))
            self._changed.notify()

    def work(self) -> None:
        """Take steps until the lane is closed."""
        while job := self._next():
            if seconds := next(job, None):
                self.add(job, seconds)
            elif seconds is not None:
                with self._changed:
                    self._ready.appendleft(job)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _next(self) -> Job | None:
        with self._changed:
            while not self._closed:
                now = time.monotonic()
                while self._waiting and self._waiting[0][0] <= now:
                    self._ready.append(heapq.heappop(self._waiting)[2])
                if self._ready:
                    self._changed.notify()  # another thread must now watch the rest
                    # Both ends in turn: a patient in the chair does not wait for a backlog.
                    self._newest = not self._newest
                    return self._ready.pop() if self._newest else self._ready.popleft()
                self._changed.wait(self._waiting[0][0] - now if self._waiting else _IDLE_SECONDS)
            return None
