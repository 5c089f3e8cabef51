"""A second process for decoders, so that a file that crashes or hangs one costs only that file.

A file is blamed only for what it does twice in a row, the second time in a fresh process. Nothing about it
is remembered, so a power cut or a kill cannot count against it.
"""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from threading import Lock
from typing import TypeVar

from edge_agent.errors import DiascreenError, Rejected

log = logging.getLogger(__name__)

START_SECONDS = 120
CALL_SECONDS = 30
TRIES = 2

T = TypeVar("T")


class Sandbox:
    def __init__(self) -> None:
        self._lock = Lock()
        self._worker: tuple[BaseProcess, Connection] | None = None

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """Raises the function's own DiascreenError, and `Rejected` for any other way in which it fails."""
        with self._lock:
            for _ in range(TRIES):
                pipe = self._pipe()
                with suppress(EOFError, OSError, MemoryError):
                    pipe.send((function, arguments))
                    if pipe.poll(CALL_SECONDS):
                        answer: T | DiascreenError = pipe.recv()
                        if isinstance(answer, DiascreenError):
                            raise answer
                        return answer
                log.warning("The decoder crashed or hung, and is started again.")
                self._end()
        raise Rejected("The file crashes, stalls or overloads its decoder. Export it in another format.")

    def start(self) -> None:
        """Spares the first scan the wait."""
        with self._lock:
            self._pipe()

    def close(self) -> None:
        with self._lock:
            self._end()

    def _pipe(self) -> Connection:
        for _ in range(TRIES):
            if self._worker:
                break
            context = multiprocessing.get_context("spawn")  # gRPC does not survive a fork
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs,), name="decoder")
            with theirs:
                process.start()
            self._worker = process, ours
            with suppress(EOFError, OSError):
                if ours.poll(START_SECONDS) and ours.recv():
                    break
            self._end()
        if not self._worker:
            raise DiascreenError("The decoder's process does not start. Check that memory is free.")
        return self._worker[1]

    def _end(self) -> None:
        if self._worker:
            (process, pipe), self._worker = self._worker, None
            pipe.close()
            process.kill()
            process.join(10)


def _serve(pipe: Connection) -> None:
    # A stop is sent to every process of a service, and the scan under way must finish first.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    import edge_agent.tasks  # noqa: F401

    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # a decoder's complaints may quote the file
    with suppress(EOFError, OSError):  # the agent has gone
        pipe.send(True)
        while True:
            call = pipe.recv()
            signal.alarm(2 * CALL_SECONDS)  # ends a hang even if the agent has been killed
            pipe.send(_answer(*call))
            signal.alarm(0)
            del call  # it may hold 200 MB


def _answer(function: Callable[..., object], arguments: tuple[object, ...]) -> object:
    try:
        return function(*arguments)
    except DiascreenError as refusal:
        return refusal
    except Exception as error:
        return Rejected(f"The file could not be opened ({type(error).__name__}). Export it another way.")
