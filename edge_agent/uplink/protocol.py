"""What every transport is: one connection, which may lose anything and retries nothing."""

from collections.abc import Callable
from typing import Protocol

from edge_agent.errors import DiascreenError
from edge_agent.identity import Identity
from edge_agent.wire.v1.uplink_pb2 import Batch, Receipt

RECEIPT_SECONDS = 30.0

Answer = Receipt | DiascreenError
"""An error means that the connection is of no more use."""


class Transport(Protocol):
    def send(self, batch: Batch) -> None:
        """Start to send a batch, without waiting for its receipt."""

    def close(self) -> None: ...


Connect = Callable[[Identity, Callable[[Answer], None]], Transport]
"""Opens a transport that gives each answer to the callback, from any thread. May raise DiascreenError."""
