"""A gateway's calls and the dashboard's pages, at a million results and at ten thousand."""

import os
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import datetime, timedelta, timezone
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from benchmarks.speed.figures import Row, Run, interleave
from benchmarks.speed.hub import history, traffic
from benchmarks.speed.hub.deployment import certify, databases, enrol, new_home
from cloud_trainer.hub import dashboard
from cloud_trainer.hub.dashboard.access import SharedLogins, SharedSessions
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.ingest import ingest_together
from cloud_trainer.hub.keys import create_keys
from cloud_trainer.hub.store.results import Author
from edge_agent.wire.v1.gateway_pb2 import FollowRequest, ListRequest
from edge_agent.wire.v1.gateway_pb2_grpc import GatewayStub
from edge_agent.wire.v1.uplink_pb2 import Batch
from tests.cloud_trainer.hub.servers import free_port
from tests.fleet import RunningHub

SITES = [f"site-{number}" for number in range(10)]
DEVICES_A_SITE = 10
FEW_DAYS, MANY_DAYS = 10, 1000
PAGE = 50
TRIAL_SECONDS = 0.04
TIMEOUT_SECONDS = 60


class Filled:
    """A running hub with so many days of results. Each method is one request, and checks its answer."""

    def __init__(self, home: Path, keys: Path, url: str, days: int) -> None:
        self._days, self._rng, self._fresh = days, random.Random(0), traffic.results()
        self._state = Hub(new_home(home, keys, database=url))
        self._devices = certify(keys, "device", [[site] for site in SITES * DEVICES_A_SITE])
        self._gateways = certify(keys, "gateway", [SITES[:1], SITES])
        enrol(self._state, self._devices + self._gateways)

    def fill(self) -> None:
        self._patients = history.fill(self._state, self._devices, self._days)

    def start(self, stack: ExitStack) -> None:
        database, self._web_port = stack.enter_context(self._state).database, free_port()
        (logins := SharedLogins(database)).add("benchmark", "not a secret")
        self._session = SharedSessions(database).open("benchmark", logins.all()["benchmark"])
        hub = stack.enter_context(RunningHub(self._state.home, "--web-port", str(self._web_port)))
        self._of_one, self._of_all = (
            GatewayStub(stack.enter_context(gateway.channel(hub.grpc_port))) for gateway in self._gateways
        )

    def find(self, call: str, field: str, *, all_sites: bool = False) -> None:
        value = f"{self._rng.choice(self._patients)}-{self._rng.randrange(self._days)}"
        self.list(call, all_sites=all_sites, **{field: value})

    def list(self, call: str, *, all_sites: bool = False, **wanted: Any) -> None:
        request = ListRequest(filter=wanted, page_size=PAGE)
        page = getattr(self._of_all if all_sites else self._of_one, call)(request, timeout=TIMEOUT_SECONDS)
        assert page.visits if call == "ListVisits" else page.records

    def follow(self) -> None:
        pages = self._of_all.Follow(FollowRequest(), timeout=TIMEOUT_SECONDS)
        assert next(pages).records
        pages.cancel()

    def view(self, path: str) -> None:
        with closing(HTTPConnection("127.0.0.1", self._web_port, timeout=TIMEOUT_SECONDS)) as web:
            web.request("GET", path, headers={"Cookie": f"{dashboard.__name__}={self._session}"})
            with web.getresponse() as response:
                assert (response.status, bool(response.read())) == (200, True)

    def change(self) -> None:
        """A new result at every site, after which no estimate can be reused."""
        authors = [Author(device.sites[0], device.name) for device in self._devices[: len(SITES)]]
        ingest_together(self._state.database, [(one, Batch.FromString(next(self._fresh))) for one in authors])


PATIENT = "a patient's results"
AFTER_CHANGE = ", after a new result at every site"
_RECENTLY = datetime.now(timezone.utc) - timedelta(hours=12)
REQUESTS: dict[str, Callable[[Filled], None]] = {
    PATIENT: lambda hub: hub.find("ListResults", "patient_id"),
    f"{PATIENT}, across ten sites": lambda hub: hub.find("ListResults", "patient_id", all_sites=True),
    "a patient's visits": lambda hub: hub.find("ListVisits", "patient_id"),
    "an accession number's visit": lambda hub: hub.find("ListVisits", "accession"),
    "today's results": lambda hub: hub.list("ListResults", since=_RECENTLY),
    "today's visits that need action": lambda hub: hub.list("ListVisits", since=_RECENTLY, needs_action=True),
    "results to review": lambda hub: hub.list("ListResults", to_review=True),
    "visits to review": lambda hub: hub.list("ListVisits", to_review=True),
    "`follow`, its first 500": Filled.follow,
    "the overview": lambda hub: hub.view("/"),
    f"the overview{AFTER_CHANGE}": lambda hub: hub.view("/"),
    f"a site's page{AFTER_CHANGE}": lambda hub: hub.view(f"/sites/{SITES[0]}"),
    "the devices' page": lambda hub: hub.view("/devices"),
}


def measure(run: Run) -> Iterator[Row | str]:
    create_keys(keys := run.folder / "keys")
    sizes = {"many": 4 if run.quick else MANY_DAYS, "few": 2 if run.quick else FEW_DAYS}
    with databases(run.folder) as kinds, ThreadPoolExecutor(2) as pool:
        filled = {
            (kind, size): Filled(run.folder / kind / size, keys, new_database(size), days)
            for size, days in sizes.items()
            for kind, new_database in kinds.items()
        }
        list(pool.map(Filled.fill, filled.values()))
        os.sync()  # or the disk would still be busy with the fill
        for kind in kinds:
            with ExitStack() as stack:
                for size in sizes:
                    filled[kind, size].start(stack)
                for name in REQUESTS:
                    trials = {size: partial(_milliseconds, filled[kind, size], name) for size in sizes}
                    warm_up, rounds = int(AFTER_CHANGE not in name), 1 if run.quick else 3
                    many, few = (times[warm_up:] for times in interleave(trials, warm_up + rounds).values())
                    target = 2 if name.startswith(PATIENT) else None
                    yield Row(f"{kind}: {name}", "ms", many, few, "at 10,000", most_ratio=target)
    if "PostgreSQL" not in kinds:
        yield "PostgreSQL is not installed, so its rows are missing."


def _milliseconds(hub: Filled, name: str) -> float:
    """The median of as many requests as fit in a trial."""
    seconds: list[float] = []
    while sum(seconds) < TRIAL_SECONDS:
        if AFTER_CHANGE in name:
            hub.change()
        started = perf_counter()
        REQUESTS[name](hub)
        seconds.append(perf_counter() - started)
    return 1000 * median(seconds)
