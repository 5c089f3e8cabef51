"""How often a member may ask: a token bucket each, at each replica."""

import logging
import time
from collections.abc import Callable

from edge_agent.errors import DiascreenError

log = logging.getLogger(__name__)

REQUESTS_A_SECOND = 200
BURST = 10_000
"""A device that catches up on 50,000 scans sends 1,600 to 6,300 batches."""
WARN_SECONDS = 60


class Busy(DiascreenError):
    """Nothing was done, and the same request will do later."""


class Allowances:
    """For the event loop's thread alone."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._left: dict[str, tuple[float, float]] = {}
        self._quiet_until: dict[str, float] = {}

    def spend(self, name: str) -> None:
        """Raises Busy. A request that is refused costs nothing."""
        now = self._clock()
        left, then = self._left.get(name, (BURST, now))
        left = min(left + (now - then) * REQUESTS_A_SECOND, BURST)
        if left < 1:
            raise self.refusal(name, f"has sent over {REQUESTS_A_SECOND} requests a second")
        self._left[name] = left - 1, now

    def refusal(self, name: str, cause: str) -> Busy:
        """Logged once a minute, so that a flood does not fill the log."""
        busy, now = Busy(f"{name} {cause}. Wait, and try again."), self._clock()
        if now >= self._quiet_until.get(name, now):
            self._quiet_until[name] = now + WARN_SECONDS
            log.warning("Told a member to wait: %s %s.", name, cause)
        return busy
