"""The faults. Each strikes, waits for proof that it did, undoes itself, and returns that proof in words."""

import resource
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta, timezone
from functools import partial

import sqlalchemy as sa

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.store.tables import results
from tests.chaos.cluster import ROOT
from tests.chaos.launch import DIES_AT_SWITCH
from tests.chaos.proxy import DOWN, UP
from tests.chaos.repeaters import REPEATERS

SEVERAL_RESULTS = 1500
"""In bytes: more than pings and heartbeats would make up."""
STORAGE_FAILED = "storage failed"


@contextmanager
def _dead(server):
    assert server.kill(), "it was not running"
    try:
        yield
    finally:
        server.start()


def _waiting(scene):
    return sum(device.outbox()["pending"] for device in scene.cluster.devices)


def kill_agent(scene):
    device = scene.device()
    with _dead(device):
        refused = scene.more(lambda: scene.cameras[device].turned_away)
    return f"{device.name} died, and {refused} of its camera's calls failed"


def kill_gateway(scene):
    with _dead(scene.cluster.gateway):
        return f"{scene.more(lambda: scene.accepted)} scans were accepted while it was dead"


def kill_hub(scene):
    scene.delivering(scene.device("grpc"))
    with _dead(scene.cluster.hub):
        return f"{scene.more(partial(_waiting, scene))} more results waited while it was dead"


def _kill_before_commit(scene, server):
    """Hold the writers' turn, so that the batches that have reached the hub cannot commit."""
    device = scene.delivering(scene.device("grpc"))
    with suppress(sa.exc.DBAPIError), scene.cluster.state.database.writing():
        scene.more(lambda: len(scene.cameras[device].accepted), 2)
        waiting = _waiting(scene)
        assert server.kill(), "it was not running"
    return f"{waiting} results were waiting for their commit"


def kill_hub_before_a_commit(scene):
    proof = _kill_before_commit(scene, scene.cluster.hub)
    scene.cluster.hub.start()
    return proof


def kill_database(scene):
    said = scene.cluster.hub.listen()
    proof = _kill_before_commit(scene, scene.cluster.database)
    try:
        scene.until(lambda: STORAGE_FAILED in said())
    finally:
        scene.cluster.database.start()
    return proof


def kill_broker(scene):
    device = scene.delivering(scene.device("mqtt"))
    with _dead(scene.cluster.broker):
        scene.until(lambda: "Cannot reach the broker" in device.note("link"))
    return f"{device.name} lost its link"


def cut(uplink, scene):
    link = scene.delivering(scene.device(uplink)).link
    with link.set(target=None) as counts:
        connections = link.cut()
        assert connections, "there was no connection"
        scene.until(lambda: counts["turned away"])
    return f"{connections} connections were cut, and {counts['turned away']} turned away"


def lose(way, uplink, scene):
    with scene.delivering(scene.device(uplink)).link.set(losing=way) as counts:
        scene.until(lambda: counts["lost"] > (SEVERAL_RESULTS if way == UP else 100))
    return f"{counts['lost']} bytes vanished"


def delay(uplink, scene):
    link, seconds = scene.delivering(scene.device(uplink)).link, round(scene.chance.uniform(0.2, 0.8), 1)
    with link.set(delay=seconds) as counts:
        scene.until(lambda: counts["delayed"] > SEVERAL_RESULTS)
    return f"{counts['delayed']} bytes were held up, {seconds} s at a time"


def duplicate(uplink, scene):
    device, cluster = scene.device(uplink), scene.cluster
    repeater = REPEATERS[uplink](cluster.state.keys, device.identity, cluster.ports[uplink])
    with repeater, device.link.set(target=repeater.port):
        device.link.cut()
        scene.until(lambda: repeater.repeats.results)
        scene.delivering(device)
    return f"{repeater.repeats.results} results were sent on more than once"


@contextmanager
def _full_disk(server):
    """For this process alone: it can write nothing past the first kilobyte of any file."""
    usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1024, usual[1]))
    try:
        yield server.listen()
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)


def fill_device_disk(scene):
    device = scene.device()
    with _full_disk(device):
        refused = scene.more(lambda: scene.cameras[device].turned_away, 3)
    return f"{device.name} turned away {refused} of its camera's calls"


def fill_hub_disk(scene):
    with _full_disk(scene.cluster.hub) as said:
        scene.until(lambda: STORAGE_FAILED in said())
    return "the hub could not commit"


@contextmanager
def _clock(command, days):
    command.set_clock(days)
    try:
        yield
    finally:
        command.set_clock(0)


def move_device_clock(scene):
    device, today = scene.device(), datetime.now(timezone.utc).date()

    def complains(word):
        device.link.cut()  # dates are checked for each new connection
        return word in device.note("link")

    for days, word in ((2 + (date(1970, 1, 1) - today).days, "says 1970"), (800, "expired")):
        with _clock(device, days):
            scene.until(partial(complains, word))
            scene.more(lambda: len(scene.cameras[device].accepted))
    return f"{device.name} screened in 1970 and past its certificate's end, and said what was wrong"


def move_hub_clock(scene):
    ahead = results.c.received_at > datetime.now(timezone.utc) + timedelta(days=59)

    def stamped():
        with scene.cluster.state.database.reading() as connection:
            return connection.scalar(sa.select(sa.func.count()).where(ahead))

    with _clock(scene.cluster.hub, 60):
        return f"{scene.more(stamped)} results were received 60 days ahead"


def interrupt_download(scene):
    device, size = scene.device(), 2**21
    with device.proxies["grpc"].set(ration=size // 2):
        ballast = scene.release(size).parts["ballast.bin"].digest
        part = device.home / f"models/heart-risk/parts/{ballast}.partial"
        held = scene.until(lambda: part.exists() and part.stat().st_size)
        assert held < size, "it had finished"
    return f"{device.name} was cut off with {held} of {size} bytes"


def interrupt_switch(scene):
    device = scene.device()
    (device.folder / DIES_AT_SWITCH).touch()
    scene.release()
    scene.until(lambda: not device.running)
    status = device.process.returncode
    device.kill()
    device.start()
    assert status == -signal.SIGKILL, f"it ended with {status}"
    return f"{device.name} died with a tested model, before its record was replaced"


def _migrate(kind, home):
    migrate = [sys.executable, "-m", "tests.chaos.migrate", kind, home]
    done = subprocess.run(migrate, cwd=ROOT, capture_output=True, text=True, timeout=180)
    assert done.returncode == -signal.SIGKILL, done.stderr
    return "it died after dropping the table of results"


def interrupt_device_migration(scene):
    with _dead(device := scene.device()):
        return _migrate("device", device.home)


def interrupt_hub_migration(scene):
    """As by the first replica of a new version, while an old one still serves."""
    proof = _migrate("hub", scene.cluster.hub.home)
    with Hub(scene.cluster.hub.home):  # this version still opens it
        return proof


_ON_A_LINK = {
    "cut the link": cut,
    "lose batches": partial(lose, UP),
    "lose receipts": partial(lose, DOWN),
    "delay traffic": delay,
    "duplicate batches": duplicate,
}
_ANYWHERE = {
    "kill an agent": kill_agent,
    "kill the gateway": kill_gateway,
    "kill the hub": kill_hub,
    "kill the hub before a commit": kill_hub_before_a_commit,
    "fill a device's disk": fill_device_disk,
    "move a device's clock": move_device_clock,
    "move the hub's clock": move_hub_clock,
    "interrupt a download": interrupt_download,
    "interrupt a model switch": interrupt_switch,
    "interrupt a device's migration": interrupt_device_migration,
    "interrupt the hub's migration": interrupt_hub_migration,
} | {
    f"{name} ({uplink})": partial(fault, uplink) for name, fault in _ON_A_LINK.items() for uplink in REPEATERS
}


def faults_for(embedded):
    """By name. An embedded broker and database die with their hub, and share its disk."""
    if embedded:
        return _ANYWHERE | {"fill the hub's disk": fill_hub_disk}
    return _ANYWHERE | {"kill the broker": kill_broker, "kill the database": kill_database}
