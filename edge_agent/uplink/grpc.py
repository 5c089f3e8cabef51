"""Batches over gRPC: one call each, several at a time."""

from collections.abc import Callable

import grpc

from edge_agent.identity import Identity
from edge_agent.identity.tls import explain_failure
from edge_agent.uplink.protocol import RECEIPT_SECONDS, Answer
from edge_agent.wire.v1.uplink_pb2 import Batch, Receipt
from edge_agent.wire.v1.uplink_pb2_grpc import UplinkStub


class GrpcTransport:
    def __init__(self, identity: Identity, answer: Callable[[Answer], None]) -> None:
        self._answer = answer
        self._address = identity.address
        self._channel = identity.channel()
        self._hub = UplinkStub(self._channel)

    def send(self, batch: Batch) -> None:
        self._hub.Deliver.future(batch, timeout=RECEIPT_SECONDS).add_done_callback(self._on_done)

    def close(self) -> None:
        self._channel.close()

    def _on_done(self, call: "grpc.Future[Receipt]") -> None:
        try:
            self._answer(call.result())
        except grpc.RpcError as error:
            self._answer(explain_failure(error, self._address))
