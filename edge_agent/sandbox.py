"""Other processes for decoders, so that a file that crashes or hangs one costs only that file.

A file is blamed only for what it does twice in a row, the second time in a fresh process. Nothing about it
is remembered, so a power cut or a kill cannot count against it.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Condition
from typing import TypeVar

from edge_agent.decoder import FAILURES, Decoder
from edge_agent.errors import DiascreenError, Rejected
from edge_agent.footprint import CORES

log = logging.getLogger(__name__)

START_SECONDS = 120
CALL_SECONDS = 30
TRIES = 2
USUAL = max(CORES // 2, 1)
"""How many processes may decode at once. The other cores run the models."""
PATIENCE_SECONDS = 0.2
"""A queue that stands still this long gets one process more, so that a slow file holds up no other."""
QUEUE_SECONDS = 300
IDLE_SECONDS = 60

T = TypeVar("T")


class Sandbox:
    def __init__(self) -> None:
        self._usual, self._aside = _Pool(), _Pool()

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """Raises the function's own DiascreenError, and `Rejected` for any other way in which it fails."""
        return self._usual.call(function, arguments)

    def call_aside(self, function: Callable[..., T], *arguments: object) -> T:
        """As `call`, for a series or a table, which may take seconds and must not hold up a photo."""
        return self._aside.call(function, arguments)

    def start(self) -> None:
        """Spares the first photo the wait."""
        self.call(int)

    def shrink(self) -> None:
        """End the processes that have had no work of late, all but one for the next photo."""
        self._usual.shrink(keep=1)
        self._aside.shrink(keep=0)

    def close(self) -> None:
        self._usual.close()
        self._aside.close()


class _Pool:
    def __init__(self) -> None:
        self._changed = Condition()
        self._idle: list[Decoder] = []
        """The one that was used last is last, and is used next."""
        self._busy = 0
        self._moved_at = 0.0

    def call(self, function: Callable[..., T], arguments: tuple[object, ...]) -> T:
        decoder = self._take_turn()
        try:
            for _ in range(TRIES):
                decoder = decoder or _started()
                try:
                    answer: T | DiascreenError = decoder.ask(function, arguments, CALL_SECONDS)
                except BaseException as error:  # whatever it is, the socket may hold half a message
                    decoder.end()
                    decoder = None
                    if not isinstance(error, FAILURES):
                        raise
                    log.warning("The decoder crashed or hung, and is started again.")
                    continue
                if isinstance(answer, DiascreenError):
                    raise answer
                return answer
        finally:
            with self._changed:
                self._busy -= 1
                self._idle += [decoder] if decoder else []
                self._changed.notify()
        raise Rejected("The file crashes, stalls or overloads its decoder. Export it in another format.")

    def shrink(self, keep: int) -> None:
        with self._changed:
            while len(self._idle) > keep and time.monotonic() - self._idle[0].last_used > IDLE_SECONDS:
                self._idle.pop(0).end()

    def close(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._busy, TRIES * CALL_SECONDS)
            while self._idle:
                self._idle.pop().end()

    def _take_turn(self) -> Decoder | None:
        """None if the caller is to start one."""
        deadline = time.monotonic() + QUEUE_SECONDS
        with self._changed:
            while not self._changed.wait_for(self._has_room, PATIENCE_SECONDS):
                if time.monotonic() > deadline:
                    raise DiascreenError("The device is too busy to open the scan. Send it again.")
            self._busy, self._moved_at = self._busy + 1, time.monotonic()
            return self._idle.pop() if self._idle else None

    def _has_room(self) -> bool:
        stalled = time.monotonic() - self._moved_at >= PATIENCE_SECONDS
        return bool(self._idle) or self._busy < USUAL + stalled


def _started() -> Decoder:
    for _ in range(TRIES):
        decoder = None
        with suppress(*FAILURES):
            (decoder := Decoder()).ask(int, (), START_SECONDS)
            return decoder
        if decoder:
            decoder.end()
    raise DiascreenError("The decoder's process does not start. Check that memory is free.")
