"""diascreen.v1.Releases."""

from collections.abc import AsyncIterator

import grpc

from cloud_trainer.hub import releases
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.releases import trials
from cloud_trainer.hub.services.calls import Context, caller, check_standing, presented, work
from cloud_trainer.hub.services.changes import Signal
from edge_agent.bundle import MAX_BUNDLE_BYTES
from edge_agent.wire.limits import CHUNK_BYTES
from edge_agent.wire.v1.releases_pb2 import (
    Chunk,
    CurrentReleases,
    FetchRequest,
    Reported,
    Trial,
    WatchRequest,
)
from edge_agent.wire.v1.releases_pb2_grpc import ReleasesServicer


class Releases(ReleasesServicer):
    def __init__(self, hub: Hub, changes: Signal) -> None:
        self._hub = hub
        self._changes = changes

    async def Watch(self, request: WatchRequest, context: Context) -> AsyncIterator[CurrentReleases]:
        device, sent = await presented(self._hub, context, "device"), None
        async for _ in self._changes:
            await check_standing(self._hub, context, device)
            current = await work(context, releases.current, self._hub, device.sites[0], device.name)
            if current != sent:
                yield (sent := current)

    async def Fetch(self, request: FetchRequest, context: Context) -> AsyncIterator[Chunk]:
        device = await caller(self._hub, context, "device")
        if not await work(context, releases.is_released_to, self._hub, device.sites[0], request.digest):
            await context.abort(grpc.StatusCode.NOT_FOUND, "No release for this site has that part.")
        for offset in range(request.offset, MAX_BUNDLE_BYTES, CHUNK_BYTES):
            content = await work(context, self._hub.parts.read, request.digest, offset, CHUNK_BYTES)
            if not content:
                return
            yield Chunk(content=content)
            await check_standing(self._hub, context, device)

    async def Report(self, request: Trial, context: Context) -> Reported:
        device = await caller(self._hub, context, "device")
        await work(context, trials.record, self._hub, device.sites[0], device.name, request)
        return Reported()
