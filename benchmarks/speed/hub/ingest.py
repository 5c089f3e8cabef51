"""Results a second from a fleet, over each transport, against bare inserts into the same table."""

import asyncio
import resource
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import TypeVar

import sqlalchemy as sa

from benchmarks.speed.figures import Row, Run, going_on, interleave
from benchmarks.speed.hub import traffic
from benchmarks.speed.hub.deployment import ABSENT, Credentials, certify, databases, enrol, new_home
from benchmarks.speed.hub.devices import Send, over_grpc, over_mqtt
from cloud_trainer.hub.deliveries import GROUP_ITEMS
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.keys import create_keys
from cloud_trainer.hub.store import tables
from edge_agent.wire.v1.uplink_pb2 import Receipt
from tests.cloud_trainer.hub import servers
from tests.fleet import RunningHub, eventually

DEVICES = 1000
DEVICES_A_SITE = 10
BATCH = 10
EMBEDDED = "the embedded broker"
BARE = "bare inserts"
CONNECTING = 25
PATIENCE_SECONDS = 90

T = TypeVar("T")
Connect = Callable[[Credentials], Awaitable[Send]]


def measure(run: Run) -> Iterator[Row | str]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    count, rounds = (20, 1) if run.quick else (DEVICES, 3)
    create_keys(keys := run.folder / "keys")
    devices = certify(keys, "device", [[f"site-{n // DEVICES_A_SITE:03}"] for n in range(count)])
    failures: list[str] = []
    with databases(run.folder) as kinds:
        for kind, new_database in kinds.items():
            with going_on(failures):
                yield from _rows(kind, _rates(run.folder / kind, new_database("ingest"), devices, rounds))
    yield from failures
    if "PostgreSQL" not in kinds:
        yield "PostgreSQL is not installed, so its rows are missing."


def _rows(kind: str, rates: dict[tuple[str, int], list[float]]) -> Iterator[Row | str]:
    bare = rates.pop((BARE, BATCH))
    for (transport, size), ours in sorted(rates.items(), key=lambda rate: -rate[0][1]):
        measured = f"{kind}, over {transport}, {size} a batch"
        if size == 1:
            yield Row(measured, "results/s", ours)
        else:
            targets = {} if transport == EMBEDDED else {"least": 2000, "least_ratio": 0.5}
            yield Row(measured, "results/s", ours, bare, BARE, **targets)
    if ("Mosquitto", 1) not in rates:
        yield f"Mosquitto is not installed, so its rows for {kind} are missing."


def _rates(
    folder: Path, url: str, devices: list[Credentials], rounds: int
) -> dict[tuple[str, int], list[float]]:
    keys, connections = folder.parent / "keys", AsyncExitStack()
    with ExitStack() as stack:
        state = stack.enter_context(Hub(new_home(folder / "hub", keys, database=url)))
        enrol(state, devices)
        hub = stack.enter_context(RunningHub(state.home))
        mqtt = partial(over_mqtt, stack=connections, folder=folder.parent)
        transports: dict[str, Connect] = {
            "gRPC": partial(over_grpc, port=hub.grpc_port, stack=connections),
            EMBEDDED: partial(mqtt, port=hub.mqtt_port),
        }
        with suppress(ABSENT):
            port, for_hub = servers.free_port(), servers.free_port()
            stack.enter_context(servers.mosquitto(keys, port, for_hub))
            home = new_home(folder / "relayed", keys, database=url, broker="127.0.0.1", broker_port=for_hub)
            relayed = stack.enter_context(RunningHub(home))
            eventually(lambda: "Subscribed" in relayed.log.read_text())
            transports["Mosquitto"] = partial(mqtt, port=port)

        loop = stack.enter_context(closing(asyncio.new_event_loop()))
        stack.callback(lambda: loop.run_until_complete(connections.aclose()))
        load = Load(state, loop)
        trials: dict[tuple[str, int], Callable[[], float]] = {}
        for transport, connect in transports.items():
            fleet = load.wait(_connected(devices, connect))
            trials[transport, BATCH] = partial(load.send, fleet, BATCH, 1)
            trials[transport, 1] = partial(load.send, fleet, 1, 2)
        trials[BARE, BATCH] = partial(load.insert, len(devices) * BATCH)
        rates = interleave(trials, rounds)
        load.check()
        return rates


async def _connected(devices: list[Credentials], connect: Connect) -> list[Send]:
    turns = asyncio.Semaphore(CONNECTING)

    async def greet(device: Credentials) -> Send:
        async with turns:
            await (send := await connect(device))(b"")
            return send

    return await asyncio.gather(*map(greet, devices))


class Load:
    """Each trial returns its results a second."""

    def __init__(self, hub: Hub, loop: asyncio.AbstractEventLoop) -> None:
        self._database, self._loop = hub.database, loop
        self._results, self._sent = traffic.results(), 0

    def wait(self, work: Awaitable[T]) -> T:
        return self._loop.run_until_complete(asyncio.wait_for(work, PATIENCE_SECONDS))

    def send(self, fleet: list[Send], size: int, batches: int) -> float:
        """All devices start at once, and the clock stops at the last receipt."""
        loads = [[b"".join(islice(self._results, size)) for _ in range(batches)] for _ in fleet]

        async def device(send: Send, load: list[bytes]) -> None:
            for batch in load:
                receipt = Receipt.FromString(await send(batch))
                assert len(receipt.acknowledged) == size, receipt

        async def everyone() -> None:
            await asyncio.gather(*map(device, fleet, loads))

        started = perf_counter()
        self.wait(everyone())
        self._sent += (count := len(fleet) * size * batches)
        return count / (perf_counter() - started)

    def insert(self, count: int) -> float:
        """The driver alone, given ready rows, in commits as large as the hub's."""
        columns = tables.results.c.keys()
        with self._database.writing() as connection:
            marker = "?" if connection.dialect.name == "sqlite" else "%s"
            query = f"SELECT {', '.join(columns)} FROM results ORDER BY position LIMIT {count}"
            rows = [row._asdict() for row in connection.exec_driver_sql(query)]
            last = connection.scalar(sa.select(tables.hub.c.last_position))
            connection.execute(tables.hub.update().values(last_position=last + count))
        for position, row in enumerate(rows, last + 1):
            row.update(position=position, arrival=position)
            for name in ("scan_id", "patient_id", "accession", "visit"):  # new, and as scattered as before
                row[name] = sha256(f"{last}{row[name]}".encode()).hexdigest()[: len(row[name])]
        ready = [tuple(row.values()) for row in rows]
        statement = (
            f"INSERT INTO results ({', '.join(columns)}) VALUES ({', '.join([marker] * len(columns))})"
        )
        started = perf_counter()
        for start in range(0, len(ready), GROUP_ITEMS):
            with self._database.appending() as connection:
                connection.exec_driver_sql(statement, ready[start : start + GROUP_ITEMS])
        self._sent += len(ready)
        return len(ready) / (perf_counter() - started)

    def check(self) -> None:
        with self._database.reading() as connection:
            stored = connection.scalar(sa.select(sa.func.count()).select_from(tables.results))
        assert stored == self._sent, f"{self._sent} results were acknowledged, and {stored} stored"
