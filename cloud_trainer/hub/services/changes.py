"""Waking open streams. The database is polled, because `release` writes to it from another process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckResponse

from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.failures import STORAGE_ERRORS, log_failure

POLL_SECONDS = 0.2
RECHECK_SECONDS = 60


class Changes:
    """One poll serves every stream, and the health check."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.health = health.aio.HealthServicer()
        self._serving = True
        self.revocations = Signal()
        self.results = Signal()
        self.releases = Signal()

    async def poll(self) -> None:
        while True:
            try:
                state = await asyncio.to_thread(self._database.state)
            except STORAGE_ERRORS as error:
                log_failure(error)
                await self._set_health(serving=False)
                await asyncio.sleep(2)
                continue
            await self._set_health(serving=True)
            self.revocations.update(state.revocations)
            self.results.update((state.epoch, state.last_position, state.revocations))
            self.releases.update((state.rollouts, state.revocations))
            await asyncio.sleep(POLL_SECONDS)

    async def _set_health(self, *, serving: bool) -> None:
        status = HealthCheckResponse.SERVING if serving else HealthCheckResponse.NOT_SERVING
        if serving != self._serving:
            self._serving = serving
            await self.health.set("", status)


class Signal:
    def __init__(self) -> None:
        self._value: object = None
        self._changed = asyncio.Event()

    def update(self, value: object) -> None:
        if value != self._value:
            self._changed.set()
            self._value, self._changed = value, asyncio.Event()

    async def __aiter__(self) -> AsyncIterator[None]:
        """Yields at once, after each change, and now and then, so that a stream checks its caller again."""
        while True:
            changed = self._changed  # taken first, so that a change during the stream's query is not missed
            yield
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(changed.wait(), RECHECK_SECONDS)
