"""Telling that a release crashes, from a count on disk that outlives the process."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any

from edge_agent.bundle import Bundle
from edge_agent.errors import DiascreenError
from edge_agent.screener import Screener
from edge_agent.tasks import Readable

STRIKES = 3
"""More than one, because a kill or a power cut in mid-scan looks like a crash."""
CRASHED = f"It crashed {STRIKES} times in a row."


class Fuse:
    """A run counts against its release from when it starts until it ends well. Once blown, it stays so."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._lock = Lock()
        self._under_way: list[bool] = []
        try:
            self._strikes = int(file.read_bytes())
        except (OSError, ValueError):
            self._strikes = 0

    @property
    def blown(self) -> bool:
        return self._strikes >= STRIKES

    @contextmanager
    def guard(self, *, clears: bool = False) -> Iterator[None]:
        """Only a run that `clears`, and is part of no other, ends a row: a model may load, and then crash."""
        with self._counting():
            self._under_way.append(clears)
        try:
            yield
        except (DiascreenError, OSError):  # a refusal, or the device's own trouble
            raise
        except Exception:
            with self._lock:
                self._strikes += 1
            raise
        else:
            with self._lock:
                if all(self._under_way) and not self.blown:
                    self._strikes = 0
        finally:
            with self._counting():
                self._under_way.remove(clears)

    @contextmanager
    def _counting(self) -> Iterator[None]:
        with self._lock:
            yield
            # Not synced: a crash keeps the system's cache, and what a power cut loses is no model's fault.
            with suppress(OSError):
                if count := self._strikes + bool(self._under_way):
                    self._file.write_text(str(count))
                else:
                    self._file.unlink()


class FusedScreener(Screener):
    def __init__(self, fuse: Fuse, bundle: Bundle, runtime: str, cache: Path) -> None:
        self._fuse = fuse
        with fuse.guard():
            super().__init__(bundle, runtime, cache)

    def grade(self, prepared: Readable) -> dict[str, Any]:
        with self._fuse.guard(clears=True):
            return super().grade(prepared)
