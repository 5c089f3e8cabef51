"""Following the hub's releases. They come over gRPC, whichever uplink carries the results."""

from collections.abc import Callable, Iterator
from threading import Event, Thread

import grpc

from edge_agent.errors import BundleError, DiascreenError
from edge_agent.identity import Identity
from edge_agent.identity.tls import explain_failure
from edge_agent.updates.model import CurrentModel
from edge_agent.updates.parts import DamagedDownload
from edge_agent.wire.v1.releases_pb2 import FetchRequest, SignedRelease, WatchRequest
from edge_agent.wire.v1.releases_pb2_grpc import ReleasesStub

WATCH_SECONDS = 3600.0
FETCH_SECONDS = 600.0
FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 15.0
DAMAGED_PAUSE_SECONDS = 60.0

UP_TO_DATE = "up to date"


class ReleaseWatcher:
    """`report` is told how things stand after each offer or failure: UP_TO_DATE, or what is wrong."""

    def __init__(self, model: CurrentModel, identity: Identity, report: Callable[[str], None]) -> None:
        self._model = model
        self._identity = identity
        self._report = report

    def run(self, stop: Event) -> None:
        pause = FIRST_PAUSE_SECONDS
        while not stop.is_set():
            try:
                self._identity.check_dates()
                for state in self._watch(stop):
                    self._report(state)
                    pause = FIRST_PAUSE_SECONDS
            except DamagedDownload as error:
                self._report(str(error))
                stop.wait(DAMAGED_PAUSE_SECONDS)
            except (DiascreenError, OSError) as error:
                self._report(str(error))
            stop.wait(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def _watch(self, stop: Event) -> Iterator[str]:
        channel, done = self._identity.channel(), Event()
        hub = ReleasesStub(channel)

        def close_when_over() -> None:  # nothing else interrupts a thread that waits on a stream
            while not done.is_set() and not stop.wait(1):
                pass
            channel.close()

        closer = Thread(target=close_when_over, name="releases")
        closer.start()
        try:
            for current in hub.Watch(WatchRequest(), timeout=WATCH_SECONDS):
                refusals = [refusal for signed in current.releases if (refusal := self._take(signed, hub))]
                yield " ".join(refusals) or UP_TO_DATE
        except grpc.RpcError as error:
            if not stop.is_set() and error.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
                raise explain_failure(error, self._identity.address) from error
        except ValueError:  # what gRPC raises for a call on a closed channel
            if not stop.is_set():
                raise
        finally:
            done.set()
            closer.join(timeout=5)

    def _take(self, signed: SignedRelease, hub: ReleasesStub) -> str | None:
        def fetch(digest: str, offset: int) -> Iterator[bytes]:
            for chunk in hub.Fetch(FetchRequest(digest=digest, offset=offset), timeout=FETCH_SECONDS):
                yield chunk.content

        try:
            self._model.offer(signed, self._identity, fetch)
        except DamagedDownload:
            raise
        except BundleError as error:
            return f"Refused a release: {error}"
        return None
