"""A backbone's engines for this GPU: built once, cached, and proven before each use."""

import json
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event

from filelock import FileLock, Timeout

from edge_agent.bundle import digest
from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically
from edge_agent.runtime.graph import Graph

log = logging.getLogger(__name__)

PRECISIONS = ("fp16", "fp32")
BUILD_SECONDS = 1800
MOST_ENGINES = 8

_FORMAT = 1  # of a cached file, and of how its engine is derived and built
_DIGEST_LENGTH = 64
_POLL_SECONDS = 0.1


class NoTensorRT(DiascreenError):
    """TensorRT, or a GPU for it, is missing."""


class Engines:
    def __init__(self, graph: bytes, cache: Path | None, prove: Callable[[Graph], None]) -> None:
        try:
            from edge_agent.runtime.tensorrt import gpu

            self.target = gpu.describe()
        except Exception as error:  # the bindings raise several kinds of error for a missing library
            raise NoTensorRT(
                f"TensorRT cannot run here: {str(error).rstrip('.')}. "
                "It needs an NVIDIA GPU, TensorRT 10 or 11, and diascreen[tensorrt]."
            ) from error
        self._open = gpu.TensorRTGraph
        self._graph, self._prove = graph, prove
        self._cache = cache or Path.home() / ".cache" / "diascreen" / "engines"
        self._key = digest(json.dumps([_FORMAT, digest(graph), self.target]).encode())[:32]

    def cached(self) -> Graph | None:
        """The fastest engine that is built already and passes the self-test."""
        for precision in PRECISIONS:
            if engine := self.read(precision):
                with suppress(DiascreenError):  # `obtain` says why, if none passes
                    return self._proven(engine, precision)
        return None

    def obtain(self, stop: Event | None = None) -> Graph:
        """The fastest engine that passes the self-test, built if need be. `stop` gives the build up."""
        if cached := self.cached():
            return cached
        stop, faults = stop or Event(), []
        for precision in PRECISIONS:
            try:
                proven = self._proven(self._read_or_build(precision, stop), precision)
            except (DiascreenError, OSError) as error:
                faults.append(f"{precision.upper()}: {error}")
            else:
                if faults:
                    log.warning("TensorRT runs in %s. %s", precision.upper(), " ".join(faults))
                return proven
        raise DiascreenError(f"No TensorRT engine can be used. {' '.join(faults)}")

    def read(self, precision: str) -> bytes | None:
        """A cached engine, if it is whole: TensorRT trusts what it is given."""
        try:
            stored = self._file(precision).read_bytes()
        except OSError:
            return None
        engine = stored[_DIGEST_LENGTH:]
        return engine if digest(engine).encode() == stored[:_DIGEST_LENGTH] else None

    def _file(self, precision: str) -> Path:
        return self._cache / f"{self._key}-{precision}.cached"

    def _proven(self, engine: bytes, precision: str) -> Graph:
        graph = self._open(engine, precision)
        self._prove(graph)
        return graph

    def _read_or_build(self, precision: str, stop: Event) -> bytes:
        self._cache.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._cache / "build.lock")  # two builds at once could exhaust a Jetson's memory

        def acquired() -> bool:
            with suppress(Timeout):
                lock.acquire(blocking=False)
            return lock.is_locked

        try:
            _wait_until(acquired, stop)
            if not (engine := self.read(precision)):
                engine = self._build(precision, stop)
                others = sorted(self._cache.glob("*.cached"), key=lambda file: -file.stat().st_mtime)
                for file in others[MOST_ENGINES - 1 :]:
                    file.unlink()
                write_atomically(self._file(precision), digest(engine).encode() + engine)
            return engine
        finally:
            lock.release()

    def _build(self, precision: str, stop: Event) -> bytes:
        """In a process of its own, which can be stopped, and whose crash or memory is not the agent's."""
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as messages:
            Path(folder, "graph").write_bytes(self._graph)
            command = [sys.executable, "-m", f"{__package__}.build", "graph", precision, "engine"]
            with subprocess.Popen(command, cwd=folder, stdout=messages, stderr=messages) as builder:
                try:
                    _wait_until(lambda: builder.poll() is not None, stop)
                finally:
                    builder.kill()
            if builder.returncode:
                messages.seek(0)
                last = " ".join(messages.read().decode(errors="replace").splitlines()[-2:])
                raise DiascreenError(f"The build ended with code {builder.returncode}. {last}")
            return Path(folder, "engine").read_bytes()


def _wait_until(done: Callable[[], bool], stop: Event) -> None:
    deadline = time.monotonic() + BUILD_SECONDS
    while stop.is_set() or not done():
        if stop.wait(_POLL_SECONDS) or time.monotonic() > deadline:
            raise DiascreenError(f"The build was stopped, or took over {BUILD_SECONDS // 60} minutes.")
