"""Bringing down the second reads, corrections and erasures that were made through a gateway."""

from collections.abc import Callable, Iterator
from threading import Event

import grpc

from edge_agent.identity import Identity
from edge_agent.store import Store
from edge_agent.updates.link import CALL_SECONDS, keep_linked
from edge_agent.updates.watcher import UP_TO_DATE
from edge_agent.wire.v1.uplink_pb2 import ListAmendedRequest
from edge_agent.wire.v1.uplink_pb2_grpc import UplinkStub

ASK_SECONDS = 10.0
_CURSOR = "amendments_cursor"


class AmendmentFollower:
    def __init__(self, store: Store, identity: Identity, report: Callable[[str], None]) -> None:
        self._store = store
        self._identity = identity
        self._report = report

    def run(self, stop: Event) -> None:
        keep_linked(self._identity, self._follow, self._report, stop)

    def catch_up(self, channel: grpc.Channel, cursor: str) -> str:
        """Take every page after `cursor`, and return the place from which to ask next."""
        request, more, whole = ListAmendedRequest(cursor=cursor), True, True
        while more:
            page = UplinkStub(channel).ListAmended(request, timeout=CALL_SECONDS)
            request.cursor, more = page.cursor, page.more
            whole = self._store.amended.take(page.records) and whole
            if whole:  # or else a record was put off, and must be asked for again
                cursor = page.cursor
                if page.records:
                    self._store.note(_CURSOR, cursor)
        return cursor

    def _follow(self, channel: grpc.Channel, stop: Event) -> Iterator[str]:
        cursor = self._store.notes().get(_CURSOR, "")
        while not stop.is_set():
            cursor = self.catch_up(channel, cursor)
            yield UP_TO_DATE
            stop.wait(ASK_SECONDS)
