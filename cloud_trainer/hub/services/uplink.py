"""diascreen.v1.Uplink."""

from cloud_trainer.hub.deliveries import Deliveries
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.services.calls import Context, answering, caller, presented, work
from cloud_trainer.hub.store.queries import amended_page
from edge_agent.wire.v1.gateway_pb2 import ResultPage
from edge_agent.wire.v1.uplink_pb2 import Batch, ListAmendedRequest, Receipt
from edge_agent.wire.v1.uplink_pb2_grpc import UplinkServicer


class Uplink(UplinkServicer):
    def __init__(self, hub: Hub, deliveries: Deliveries) -> None:
        self._hub = hub
        self._deliveries = deliveries

    async def Deliver(self, request: Batch, context: Context) -> Receipt:
        device = await presented(self._hub, context, "device")
        async with answering(context):
            return await self._deliveries.deliver(device, request)

    async def ListAmended(self, request: ListAmendedRequest, context: Context) -> ResultPage:
        device = await caller(self._hub, context, "device")

        def read() -> ResultPage:
            with self._hub.database.reading() as connection:
                return amended_page(connection, device.sites[0], device.name, request.cursor)

        return await work(context, read)
