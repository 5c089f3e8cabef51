"""Following the hub's releases, and telling it how each one fared."""

from collections.abc import Callable, Iterator
from threading import Event

import grpc

from edge_agent.identity import Identity
from edge_agent.updates.installing import Compare, trials
from edge_agent.updates.link import CALL_SECONDS, fetcher, keep_linked
from edge_agent.updates.models import Models
from edge_agent.wire.v1.releases_pb2 import Trial, WatchRequest
from edge_agent.wire.v1.releases_pb2_grpc import ReleasesStub

WATCH_SECONDS = 3600.0
LOOK_SECONDS = 1.0

UP_TO_DATE = "up to date"


class ReleaseWatcher:
    """`report` is told how things stand after each offer or failure: UP_TO_DATE, or what is wrong."""

    def __init__(
        self,
        models: Models,
        identity: Identity,
        report: Callable[[str], None],
        compare: Compare | None = None,
    ) -> None:
        self._models = models
        self._identity = identity
        self._report = report
        self._compare = compare

    def run(self, stop: Event) -> None:
        keep_linked(self._identity, self._watch, self._report, stop)

    def tell(self, stop: Event) -> None:
        """A job of its own, because a release may crash at any time. `run` reports the link's faults."""
        keep_linked(self._identity, self._tell, lambda _: None, stop)

    def _watch(self, channel: grpc.Channel, stop: Event) -> Iterator[str]:
        for current in ReleasesStub(channel).Watch(WatchRequest(), timeout=WATCH_SECONDS):
            refusals = self._models.offer(current, self._identity, fetcher(channel), self._compare)
            yield " ".join(f"Refused a release: {why}" for why in refusals) or UP_TO_DATE

    def _tell(self, channel: grpc.Channel, stop: Event) -> Iterator[str]:
        told: list[Trial] = []
        while not stop.wait(LOOK_SECONDS):
            known = [
                trial for model in self._models.each.values() if not model.given for trial in trials(model)
            ]
            for trial in known:
                if trial not in told:
                    ReleasesStub(channel).Report(trial, timeout=CALL_SECONDS)
                    yield "told"
            told = known
