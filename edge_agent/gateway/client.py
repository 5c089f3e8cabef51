"""The gateway's calls to the hub."""

import logging
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import grpc

from edge_agent.errors import DiascreenError
from edge_agent.gateway.bookmark import Bookmark, open_bookmark
from edge_agent.gateway.records import Erasure, Query, Record
from edge_agent.identity import Identity
from edge_agent.identity.renewal import RENEW_WITHIN, renew
from edge_agent.identity.tls import explain_failure
from edge_agent.result import Eye
from edge_agent.visits import Visit
from edge_agent.wire.limits import MAX_BATCH_ITEMS
from edge_agent.wire.results import eye_to_proto
from edge_agent.wire.v1 import gateway_pb2 as pb
from edge_agent.wire.v1.gateway_pb2_grpc import GatewayStub
from edge_agent.wire.v1.reads_pb2 import SecondRead

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60
STREAM_SECONDS = 24 * 3600
"""A follower reconnects this often, and so renews its certificate."""
RETRY_SECONDS = 1
_FINAL = (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.UNIMPLEMENTED)


class Gateway:
    """The gateway that is enrolled in `home`."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._identity = Identity(home)
        if self._identity.role != "gateway":
            raise DiascreenError(f"{home} is enrolled as a {self._identity.role}. Check --home.")

    @property
    def sites(self) -> list[str]:
        return self._identity.sites

    def results(self, **filters: Any) -> Iterator[Record]:
        """The results that match, in the order of their last change. The filters are `Query`'s fields."""
        for page in self._list("ListResults", Query(**filters)):
            yield from map(Record.from_proto, page.records)

    def visits(self, **filters: Any) -> Iterator[Visit]:
        """As `results`. Each visit is whole, and its cases are `Record`s."""
        for page in self._list("ListVisits", Query(**filters)):
            for visit in page.visits:
                yield Visit(tuple(map(Record.from_proto, visit.records)))

    def add_reads(self, reads: Sequence[tuple[str, str, str]], site: str | None = None) -> dict[int, str]:
        """Send each (scan ID, label, reader). Returns why each refused one was, by its index."""
        messages = [
            SecondRead(scan_id=scan_id, label=label, reader=reader) for scan_id, label, reader in reads
        ]
        refused: dict[int, str] = {}
        with self._calling() as hub:
            for start in range(0, len(messages), MAX_BATCH_ITEMS):
                request = pb.AddReadsRequest(reads=messages[start : start + MAX_BATCH_ITEMS], site=site)
                answer = hub.AddReads(request, timeout=TIMEOUT_SECONDS)
                refused |= {start + index: reason for index, reason in sorted(answer.refused.items())}
        return refused

    def correct(
        self,
        scan_id: str,
        *,
        patient_id: str | None = None,
        accession: str | None = None,
        eye: Eye | None = None,
        author: str = "",
        site: str | None = None,
    ) -> Record:
        """What is left out stays as it is, and empty text clears a field."""
        request = pb.CorrectRequest(
            scan_id=scan_id, site=site, patient_id=patient_id, accession=accession, author=author
        )
        if eye:
            request.eye = eye_to_proto(eye)
        with self._calling() as hub:
            return Record.from_proto(hub.Correct(request, timeout=TIMEOUT_SECONDS))

    def erase(self, site: str, patient_id: str) -> int:
        """Erase the patient's scans at `site` from the hub, for good, and say how many there were."""
        with self._calling() as hub:
            return hub.Erase(pb.EraseRequest(site=site, patient_id=patient_id), timeout=TIMEOUT_SECONDS).scans

    def follow(self, name: str = "follow") -> Generator[Record | Erasure, None, None]:
        """Each change that this home has not yet followed under `name`, for ever, reconnecting as needed.

        One counts as handled when the next is asked for, so a crash may repeat one but skips none.
        """
        with open_bookmark(self._home, name, self.sites) as bookmark:
            connected = True
            while True:
                try:
                    for page in self._pages(bookmark):
                        if not connected:
                            log.info("Reached the hub again.")
                        connected = True
                        for record in page.records:
                            yield (Erasure if record.erased else Record).from_proto(record)
                            bookmark.cursor = record.cursor
                        bookmark.save()
                except grpc.RpcError as error:
                    if error.code() in _FINAL:
                        raise explain_failure(error, self._identity.address) from error
                    if error.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
                        if connected:
                            log.warning("Cannot reach the hub at %s. Trying again.", self._identity.address)
                        connected = False
                time.sleep(RETRY_SECONDS)

    def _pages(self, bookmark: Bookmark) -> Iterator[pb.ResultPage]:
        with self._channel() as channel:
            request = pb.FollowRequest(cursor=bookmark.cursor)
            yield from GatewayStub(channel).Follow(request, timeout=STREAM_SECONDS)

    def _list(self, call: str, query: Query) -> Iterator[Any]:
        request = pb.ListRequest(filter=query.to_proto())
        with self._calling() as hub:
            while True:
                yield (page := getattr(hub, call)(request, timeout=TIMEOUT_SECONDS))
                if not page.more:
                    return
                request.cursor = page.cursor

    @contextmanager
    def _calling(self) -> Iterator[GatewayStub]:
        with self._channel() as channel:
            try:
                yield GatewayStub(channel)
            except grpc.RpcError as error:
                raise explain_failure(error, self._identity.address) from error

    def _channel(self) -> grpc.Channel:
        self._identity.check_dates()
        if self._identity.certificate.not_valid_after_utc - datetime.now(timezone.utc) < RENEW_WITHIN:
            with suppress(DiascreenError, OSError):  # the call itself will say what is wrong
                renew(self._identity)
        return self._identity.channel()
