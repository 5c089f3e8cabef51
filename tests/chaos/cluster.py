"""The processes under test: a hub with its broker and database, devices behind proxies, and a gateway."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from cloud_trainer.hub import invites
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.keys import create_keys
from edge_agent.files import write_atomically
from edge_agent.identity import Identity, enroll
from edge_agent.store import Store
from tests.chaos.proxy import Proxy
from tests.cloud_trainer.hub import servers
from tests.edge_agent.agents import PATTERN
from tests.processes import Server

ROOT = Path(__file__).parents[2]
FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


class Command(Server):
    """One of the three commands, with a home and, if it `keeps_time`, a clock of its own."""

    def __init__(self, folder, *arguments, ready, keeps_time=False):
        self.folder, self.home = folder, folder / "home"
        self.home.mkdir(parents=True)
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        if keeps_time:
            self.set_clock(0)
            environment |= {
                "LD_PRELOAD": str(FAKETIME),
                "FAKETIME_TIMESTAMP_FILE": str(folder / "clock"),
                "FAKETIME_CACHE_DURATION": "1",
                "FAKETIME_DONT_FAKE_MONOTONIC": "1",
                "NO_FAKE_STAT": "1",
            }
        command = [sys.executable, "-m", "tests.chaos.launch", folder, *arguments, "--home", self.home]
        super().__init__(command, folder / "log", ready, cwd=ROOT, env=environment)

    def configure(self, **settings):
        lines = (f"{name} = {json.dumps(value, default=str)}\n" for name, value in settings.items())
        (self.home / "config.toml").write_text("".join(lines))

    def set_clock(self, days):
        write_atomically(self.folder / "clock", f"{days:+}d".encode())

    def kill(self):
        killed = super().kill()
        for name in ("sem.faketime_sem", "faketime_shm"):  # libfaketime removes them only at a clean exit
            Path(f"/dev/shm/{name}_{self.process.pid}").unlink(missing_ok=True)
        return killed


class Device(Command):
    def __init__(self, folder, site, uplink, keeps_time):
        super().__init__(folder, "edge-agent", "run", ready="The agent is running.", keeps_time=keeps_time)
        self.name, self.site, self.uplink = folder.name, site, uplink
        self.watched, self.port = folder / "camera", servers.free_port()
        self.watched.mkdir()
        self.proxies = {}

    @property
    def link(self):
        """The proxy that its results pass through."""
        return self.proxies[self.uplink]

    @property
    def identity(self):
        return Identity(self.home)

    def store(self):
        return closing(Store(self.home))

    def outbox(self):
        with self.store() as store:
            return store.outbox.counts()

    def note(self, topic):
        with self.store() as store:
            return store.notes().get(topic, "")


class Cluster(ExitStack):
    """On PostgreSQL and Mosquitto, or else `embedded`: with the hub's own SQLite and broker.

    Each site has a device on each transport. `markers` are `launch`'s, for every device.
    """

    def __init__(self, folder, model, *, sites, embedded, markers, clocks):
        super().__init__()
        self.ports = {"grpc": servers.free_port(), "mqtt": servers.free_port()}
        self.hub = Command(folder / "hub", "cloud-trainer", "hub", ready="Hub ready", keeps_time=clocks)
        self.gateway = Command(folder / "gateway", "hospital-gateway", "follow", "--json", ready="")
        self.devices = [
            Device(folder / f"{site}-{uplink}", site, uplink, clocks)
            for site in sites
            for uplink in self.ports
        ]
        self.database = self.broker = self.state = None
        self._model, self._sites, self._embedded, self._markers = model, sites, embedded, markers

    def start(self):
        home, settings = self.hub.home, {f"{name}_port": port for name, port in self.ports.items()}
        create_keys(home / "keys")
        if not self._embedded:
            new_database, port = self.enter_context(servers.postgresql()), servers.free_port()
            self.database = new_database.server
            self.broker = self.enter_context(servers.mosquitto(home / "keys", self.ports["mqtt"], port))
            settings |= {"database": new_database("hub"), "broker": "127.0.0.1", "broker_port": port}
        self.hub.configure(**settings)
        self.enter_context(self.hub)
        self.state = self.enter_context(Hub(home))
        enroll(invites.invite(self.state, self._sites, "gateway"), self.gateway.home, "gateway")
        self.enter_context(self.gateway)
        for device in self.devices:
            self._set_up(device)
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.enter_context, self.devices))
        for command in (self.hub, self.gateway, *self.devices):
            self.callback(command.kill)  # a run has nothing to save at its end

    @property
    def processes(self):
        return [one for one in (self.hub, self.gateway, self.database, self.broker, *self.devices) if one]

    def _set_up(self, device):
        identity = enroll(invites.invite(self.state, [device.site], "device"), device.home)
        device.proxies = {name: self.enter_context(Proxy(port)) for name, port in self.ports.items()}
        record = identity.folder / "hub.json"
        through = {f"{name}_port": proxy.port for name, proxy in device.proxies.items()}
        record.write_text(json.dumps(json.loads(record.read_text()) | through))
        listens = {
            "watch": device.watched,
            "grpc_port": device.port,
            "web_port": 0,
            "network_address": "127.0.0.1",
        }
        device.configure(
            **listens, uplink=device.uplink, pattern=PATTERN, model=self._model, settle_seconds=0.1
        )
        for marker in self._markers:
            (device.folder / marker).touch()
