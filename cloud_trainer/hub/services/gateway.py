"""diascreen.v1.Gateway."""

from collections.abc import AsyncIterator

import grpc

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.services.calls import Context, caller, work
from cloud_trainer.hub.services.changes import Signal
from cloud_trainer.hub.store import results
from edge_agent.wire.limits import MAX_PAGE_RESULTS
from edge_agent.wire.v1.gateway_pb2 import Filter, FollowRequest, ListResultsRequest, ResultPage
from edge_agent.wire.v1.gateway_pb2_grpc import GatewayServicer


class Gateway(GatewayServicer):
    def __init__(self, hub: Hub, changes: Signal) -> None:
        self._hub = hub
        self._changes = changes

    async def ListResults(self, request: ListResultsRequest, context: Context) -> ResultPage:
        size = min(request.page_size or MAX_PAGE_RESULTS, MAX_PAGE_RESULTS)
        return await self._page(context, request.filter, request.cursor, size)

    async def Follow(self, request: FollowRequest, context: Context) -> AsyncIterator[ResultPage]:
        cursor, first = request.cursor, True
        async for _ in self._changes:
            more = True
            while more:
                page = await self._page(context, request.filter, cursor, MAX_PAGE_RESULTS)
                if page.records or first:
                    yield page
                cursor = page.records[-1].cursor if page.records else cursor
                more, first = page.more, False

    async def _page(self, context: Context, wanted: Filter, cursor: str, size: int) -> ResultPage:
        gateway = await caller(context, "gateway")
        if wanted.HasField("site") and wanted.site not in gateway.sites:
            await context.abort(
                grpc.StatusCode.PERMISSION_DENIED, "This gateway was not invited to that site."
            )
        return await work(context, results.page, self._hub.database, gateway.sites, wanted, cursor, size)
