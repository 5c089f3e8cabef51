"""The queue of batches from every transport. Devices take turns, and many batches share one commit."""

import asyncio
import logging
from collections import OrderedDict, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import sqlalchemy as sa
from google.protobuf.message import DecodeError

from cloud_trainer.hub.allowances import Busy
from cloud_trainer.hub.certificates import Member
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.ingest import ingest_together
from cloud_trainer.hub.members import Lapsed, standing
from cloud_trainer.hub.store.failures import STORAGE_ERRORS, log_failure
from cloud_trainer.hub.store.results import Author
from edge_agent.errors import DiascreenError
from edge_agent.wire.limits import MAX_BATCH_BYTES, MAX_BATCH_ITEMS
from edge_agent.wire.v1.uplink_pb2 import Batch, Receipt

log = logging.getLogger(__name__)

GROUP_ITEMS = 1000
"""A commit takes batches until it has this many items."""
GATHER_SECONDS = 0.01
"""Between two commits, unless the second is full. An idle hub does not wait."""
MAX_WAITING_BYTES = 4 * MAX_BATCH_BYTES
MAX_ALL_WAITING_BYTES = 256 * MAX_BATCH_BYTES
"""Past this, only a device with nothing waiting is let in."""
BATCH_OVERHEAD_BYTES = 4096
"""Counted with each batch, so that empty ones are bounded too."""


@dataclass(slots=True)
class _Delivery:
    sender: Member | str
    batch: Batch
    size: int
    receipt: "asyncio.Future[Receipt]"


@dataclass(slots=True)
class _Line:
    deliveries: deque[_Delivery] = field(default_factory=deque)
    size: int = 0


class Deliveries:
    """For the event loop's thread alone. A sender is a certificate's holder or, from Mosquitto, its name."""

    def __init__(self, hub: Hub) -> None:
        self._database, self._allowances = hub.database, hub.allowances
        self._lines: OrderedDict[str, _Line] = OrderedDict()
        self._size = 0
        self._arrived = asyncio.Event()

    async def deliver(self, sender: Member | str, batch: Batch) -> Receipt:
        """Returns once the batch is committed. Raises Busy, Lapsed, DiascreenError or a storage error."""
        name, size = sender if isinstance(sender, str) else sender.name, batch.ByteSize()
        if len(batch.items) > MAX_BATCH_ITEMS or size > MAX_BATCH_BYTES:
            raise DiascreenError(
                f"A batch holds at most {MAX_BATCH_ITEMS} items and {MAX_BATCH_BYTES} bytes."
            )
        size += BATCH_OVERHEAD_BYTES
        line = self._lines.setdefault(name, _Line())
        if line.size and (line.size + size > MAX_WAITING_BYTES or self._size > MAX_ALL_WAITING_BYTES):
            raise self._allowances.refusal(name, "has too much waiting for the database")
        receipt: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
        line.deliveries.append(_Delivery(sender, batch, size, receipt))
        line.size, self._size = line.size + size, self._size + size
        self._arrived.set()
        return await receipt

    async def answer(self, sender: Member | str, payload: bytes) -> bytes | None:
        """For MQTT, which cannot answer with an error: the device resends. Raises Lapsed."""
        name = sender if isinstance(sender, str) else sender.name
        try:
            self._allowances.spend(name)
            return (await self.deliver(sender, Batch.FromString(payload))).SerializeToString()
        except Lapsed:
            raise
        except Busy:
            pass
        except (DecodeError, DiascreenError) as error:
            log.warning("Ignored a message from %s: %s", name, error)
        except STORAGE_ERRORS as error:
            log_failure(error)
        return None

    async def run(self) -> None:
        # A thread of its own, so that slow queries cannot hold up a commit by filling the loop's pool.
        with ThreadPoolExecutor(1, "ingest") as writer:
            while True:
                await self._arrived.wait()
                group = self._next_group()
                outcomes = await asyncio.get_running_loop().run_in_executor(writer, self._settle, group)
                for delivery, outcome in zip(group, outcomes, strict=True):
                    if delivery.receipt.done():
                        continue
                    if isinstance(outcome, Exception):
                        delivery.receipt.set_exception(outcome)
                    else:
                        delivery.receipt.set_result(outcome)
                if sum(map(_weight, group)) < GROUP_ITEMS:
                    await asyncio.sleep(GATHER_SECONDS)

    def _next_group(self) -> list[_Delivery]:
        """One batch from each device in turn, so that a backlog delays only the device that has it."""
        group, items = [], 0
        while self._lines and items < GROUP_ITEMS:
            name, line = self._lines.popitem(last=False)
            delivery = line.deliveries.popleft()
            line.size, self._size = line.size - delivery.size, self._size - delivery.size
            if line.deliveries:
                self._lines[name] = line
            if not delivery.receipt.cancelled():  # its device has given up, and will send it again
                group.append(delivery)
                items += _weight(delivery)
        if not self._lines:
            self._arrived.clear()
        return group

    def _settle(self, group: list[_Delivery]) -> list[Receipt | Exception]:
        try:
            devices = standing(self._database, [delivery.sender for delivery in group])
            current = {
                index: (Author(device.sites[0], device.name), delivery.batch)
                for index, (delivery, device) in enumerate(zip(group, devices, strict=True))
                if device and device.role == "device"
            }
            receipts = dict(zip(current, ingest_together(self._database, [*current.values()]), strict=True))
        except Exception as error:
            # The database's own trouble is every batch's. Any other may be one batch's alone.
            if len(group) == 1 or isinstance(error, sa.exc.OperationalError | sa.exc.TimeoutError):
                return [error] * len(group)
            return [outcome for delivery in group for outcome in self._settle([delivery])]
        return [receipts.get(index) or Lapsed() for index in range(len(group))]


def _weight(delivery: _Delivery) -> int:
    return len(delivery.batch.items) or 1
