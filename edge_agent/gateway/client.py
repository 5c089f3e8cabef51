"""The gateway's calls to the hub."""

import logging
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import grpc

from edge_agent.errors import DiascreenError
from edge_agent.gateway.bookmark import Bookmark, open_bookmark
from edge_agent.identity import Identity
from edge_agent.identity.tls import explain_failure
from edge_agent.result import Result
from edge_agent.wire.results import result_from_proto
from edge_agent.wire.v1 import gateway_pb2 as pb
from edge_agent.wire.v1.gateway_pb2_grpc import GatewayStub

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30
RETRY_SECONDS = 1
_FINAL = (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.UNIMPLEMENTED)


@dataclass(frozen=True)
class Record:
    """A result as the hub holds it."""

    result: Result
    received_at: datetime

    @classmethod
    def from_proto(cls, message: pb.Record) -> "Record":
        try:
            return cls(result_from_proto(message.result), message.received_at.ToDatetime(timezone.utc))
        except ValueError as error:
            raise DiascreenError(f"Cannot read a result ({error}). Upgrade Diascreen.") from error

    def to_json(self) -> dict[str, Any]:
        values = self.result.to_json() | {"received_at": self.received_at.isoformat()}
        del values["file"]
        return values


class Gateway:
    """The gateway that is enrolled in `home`."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._identity = Identity(home)
        if self._identity.role != "gateway":
            raise DiascreenError(f"{home} is enrolled as a {self._identity.role}. Check --home.")

    def results(
        self,
        *,
        site: str | None = None,
        patient_id: str | None = None,
        since: datetime | None = None,
        needs_action: bool = False,
    ) -> Iterator[Record]:
        """The results that match, in the order that the hub committed them. A naive `since` is local time."""
        wanted = pb.Filter(site=site, patient_id=patient_id, needs_action=needs_action)
        if since:
            wanted.since.FromDatetime(since.astimezone(timezone.utc))
        request = pb.ListResultsRequest(filter=wanted)
        self._identity.check_dates()
        with self._identity.channel() as channel:
            while True:
                try:
                    page = GatewayStub(channel).ListResults(request, timeout=TIMEOUT_SECONDS)
                except grpc.RpcError as error:
                    raise explain_failure(error, self._identity.address) from error
                yield from map(Record.from_proto, page.records)
                if not page.more:
                    return
                request.cursor = page.records[-1].cursor

    def follow(self) -> Generator[Record, None, None]:
        """Each result that this home has not yet followed, for ever, reconnecting as needed.

        A record counts as handled when the next is asked for, so a crash may repeat one but skips none.
        """
        with open_bookmark(self._home) as bookmark:
            connected = True
            while True:
                self._identity.check_dates()
                try:
                    for page in self._pages(bookmark):
                        if not connected:
                            log.info("Reached the hub again.")
                        connected = True
                        for record in page.records:
                            yield Record.from_proto(record)
                            bookmark.cursor = record.cursor
                        bookmark.save()
                except grpc.RpcError as error:
                    if error.code() in _FINAL:
                        raise explain_failure(error, self._identity.address) from error
                    if connected:
                        log.warning("Cannot reach the hub at %s. Trying again.", self._identity.address)
                    connected = False
                time.sleep(RETRY_SECONDS)

    def _pages(self, bookmark: Bookmark) -> Iterator[pb.ResultPage]:
        # No deadline: the channel's pings end a stream whose hub has gone.
        with self._identity.channel() as channel:
            yield from GatewayStub(channel).Follow(pb.FollowRequest(cursor=bookmark.cursor))
