"""One process that runs decoders: both ends of its socket."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from io import BufferedRWPair
from typing import Any

from edge_agent.errors import DiascreenError, Rejected
from edge_agent.footprint import keep_small

FAILURES = (EOFError, OSError, MemoryError, pickle.UnpicklingError)
"""How a process that has crashed, hung or run out of memory shows."""

# Not multiprocessing: a fork breaks gRPC, and a spawn costs a helper process and the command's own imports.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"


class Decoder:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            for end in (self._socket, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)  # a photo passes in one go
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self._stream = self._socket.makefile("rwb")
        self.last_used = time.monotonic()

    def ask(self, function: Callable[..., object], arguments: tuple[object, ...], seconds: float) -> Any:
        """What the function returns, or the DiascreenError that it raises. Raises one of `FAILURES`."""
        self._socket.settimeout(seconds)
        _send(self._stream, (function, arguments, seconds))
        answer = pickle.load(self._stream)
        self.last_used = time.monotonic()
        return answer

    def end(self) -> None:
        self._process.kill()
        with suppress(OSError), self._socket:
            self._stream.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)


def serve(descriptor: int) -> None:
    # A stop is sent to every process of a service, and the scan under way must finish first.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    keep_small()
    import edge_agent.tasks  # noqa: F401

    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # a decoder's complaints may quote the file
    with suppress(EOFError, OSError), socket.socket(fileno=descriptor).makefile("rwb") as stream:
        while True:  # until the agent has gone
            _send(stream, _answer(*pickle.load(stream)))


def _send(stream: BufferedRWPair, message: object) -> None:
    pickle.dump(message, stream, protocol=5)  # which writes an array from where it lies
    stream.flush()


def _answer(function: Callable[..., object], arguments: tuple[object, ...], seconds: float) -> object:
    signal.setitimer(signal.ITIMER_REAL, 2 * seconds)  # ends a hang even if the agent has been killed
    try:
        return function(*arguments)
    except DiascreenError as refusal:
        return refusal
    except Exception as error:
        return Rejected(f"The file could not be opened ({type(error).__name__}). Export it another way.")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
