"""diascreen.v1.Uplink."""

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.ingest import ingest
from cloud_trainer.hub.services.calls import Context, caller, work
from edge_agent.wire.v1.uplink_pb2 import Batch, Receipt
from edge_agent.wire.v1.uplink_pb2_grpc import UplinkServicer


class Uplink(UplinkServicer):
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    async def Deliver(self, request: Batch, context: Context) -> Receipt:
        device = await caller(context, "device")
        return await work(context, ingest, self._hub.database, device.sites[0], device.name, request)
