"""diascreen.v1.Learning."""

import asyncio
from collections.abc import AsyncIterator

import grpc

from cloud_trainer.hub import images, wanted
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.services.calls import Context, caller, check_standing, work
from edge_agent.wire.limits import MAX_IMAGE_BYTES, TRANSFER_SECONDS
from edge_agent.wire.v1.learning_pb2 import Added, Features, ImageChunk, ListWantedRequest, WantedPage
from edge_agent.wire.v1.learning_pb2_grpc import LearningServicer


class Learning(LearningServicer):
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._database = hub.database

    async def ListWanted(self, request: ListWantedRequest, context: Context) -> WantedPage:
        device = await caller(self._hub, context, "device")
        return await work(context, wanted.wanted_page, self._database, device.sites[0], device.name, request)

    async def AddFeatures(self, request: Features, context: Context) -> Added:
        device = await caller(self._hub, context, "device")
        await work(context, wanted.add_features, self._database, device.sites[0], device.name, request)
        return Added()

    async def ShareImage(self, request_iterator: AsyncIterator[ImageChunk], context: Context) -> Added:
        device = await caller(self._hub, context, "device")
        try:
            image = await asyncio.wait_for(_joined(request_iterator), TRANSFER_SECONDS)
        except asyncio.TimeoutError:
            await context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "The image took too long.")
        await check_standing(self._hub, context, device)
        await work(context, images.add, self._hub, device.sites[0], device.name, image)
        return Added()


async def _joined(chunks: AsyncIterator[ImageChunk]) -> ImageChunk:
    """Stops just past the limit, for `images.add` to refuse."""
    first, content = None, bytearray()
    async for chunk in chunks:
        first = first or chunk
        content += chunk.content
        if len(content) > MAX_IMAGE_BYTES:
            break
    whole = first or ImageChunk()
    whole.content = bytes(content)
    return whole
