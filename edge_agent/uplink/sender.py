"""The sender: a bounded window of the outbox is in flight, and what gets no receipt is sent again."""

import logging
import random
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from queue import Empty, SimpleQueue
from threading import Event

from edge_agent.errors import DiascreenError
from edge_agent.identity import Identity
from edge_agent.reads import StatusReport
from edge_agent.store import Outbox
from edge_agent.uplink.protocol import RECEIPT_SECONDS, Answer, Connect, Transport
from edge_agent.uplink.window import Window
from edge_agent.wire.reads import status_to_proto
from edge_agent.wire.v1.uplink_pb2 import Batch, Item, Receipt

log = logging.getLogger(__name__)

TICK_SECONDS = 0.2
GREETING_SECONDS = 2.0
HEARTBEAT_SECONDS = 15.0
NEWS_SECONDS = 1.0
"""The least time between heartbeats."""
AGEING_SECONDS = 600.0
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 15.0

CONNECTED = "connected"


class Sender:
    """`report` is told the state of the link: CONNECTED, or what is wrong.

    The hub is told what `describe` says with each heartbeat, and when the queue empties.
    """

    def __init__(
        self,
        outbox: Outbox,
        identity: Identity,
        connect: Connect,
        report: Callable[[str], None],
        keep_seconds: float,
        timeout: float = RECEIPT_SECONDS,
        describe: Callable[[], StatusReport] | None = None,
    ) -> None:
        self._outbox = outbox
        self._identity = identity
        self._connect = connect
        self._report = report
        self._keep_seconds = keep_seconds
        self._timeout = timeout
        self._describe = describe
        self._pause = FIRST_PAUSE_SECONDS
        self._unaged = 0.0

    def run(self, stop: Event) -> None:
        while not stop.is_set():
            answers: SimpleQueue[Answer] = SimpleQueue()
            try:
                self._identity.check_dates()
                with closing(self._connect(self._identity, answers.put)) as transport:
                    if self._greet(transport, answers, stop):
                        self._report(CONNECTED)
                        self._deliver(transport, answers, stop)
            except (DiascreenError, OSError) as error:
                self._report(str(error))
                stop.wait(random.uniform(0.5, 1) * self._pause)  # so that a fleet does not return in step
                self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)

    def _greet(self, transport: Transport, answers: SimpleQueue[Answer], stop: Event) -> bool:
        """Learn the epoch, and that a hub is listening: a broker takes batches whether or not one is."""
        started = next_greeting = time.monotonic()
        while not stop.is_set():
            self._check_overdue(started)
            if time.monotonic() >= next_greeting:
                transport.send(Batch())
                next_greeting += GREETING_SECONDS
            if self._settle_next(answers):
                return True
        return False

    def _deliver(self, transport: Transport, answers: SimpleQueue[Answer], stop: Event) -> None:
        window = Window(self._timeout)
        opened = heard = time.monotonic()
        told, news = opened - HEARTBEAT_SECONDS, False
        while not stop.is_set():
            now = time.monotonic()
            self._check_overdue(min(window.sent.values(), default=heard + HEARTBEAT_SECONDS))
            while (room := window.room()) and (items := self._outbox.pending(room, skip=window.sent)):
                transport.send(Batch(items=items))
                window.add(items, now)
            if now - told >= (NEWS_SECONDS if news and not window.sent else HEARTBEAT_SECONDS):
                transport.send(self._heartbeat())  # an idle device must learn of a new epoch too
                told, news = now, bool(window.sent)
            if receipt := self._settle_next(answers):
                before, heard = heard, time.monotonic()
                self._age(heard - before)
                delivered = window.settle(receipt, heard)
                news |= delivered
                # A greeting proves too little. A hub with a full disk answers it, and two copies of one
                # device, which a broker lets displace each other, must leave each other time to deliver.
                if delivered or heard - opened > 2 * LONGEST_PAUSE_SECONDS:
                    self._pause = FIRST_PAUSE_SECONDS

    def _age(self, seconds: float) -> None:
        self._unaged += seconds
        if self._unaged > AGEING_SECONDS:
            self._outbox.age(self._unaged, self._keep_seconds)
            self._unaged = 0.0

    def _heartbeat(self) -> Batch:
        if not self._describe:
            return Batch()
        return Batch(items=[Item(id=uuid.uuid4().hex, status=status_to_proto(self._describe()))])

    def _settle_next(self, answers: SimpleQueue[Answer]) -> Receipt | None:
        try:
            answer = answers.get(timeout=TICK_SECONDS)
        except Empty:
            return None
        if isinstance(answer, DiascreenError):
            raise answer
        self._outbox.settle(answer)
        for refusal in answer.refused:
            log.error("The hub refused item %s, which stays on this device: %s", refusal.id, refusal.reason)
        return answer

    def _check_overdue(self, sent: float) -> None:
        if time.monotonic() - sent > self._timeout:
            raise DiascreenError(f"The hub gave no receipt in {self._timeout:g} s. Check that it runs.")
