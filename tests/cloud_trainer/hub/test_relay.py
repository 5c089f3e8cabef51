import resource
import socket
from contextlib import ExitStack

import psutil
import pytest

from tests.cloud_trainer.hub import servers
from tests.fleet import RunningHub, batch_of, eventually, graded

SELECTS_LIMIT = 1024


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """Behind Mosquitto, which it first reaches when it already has over a thousand sockets."""
    home, (device_port, hub_port) = (
        tmp_path_factory.mktemp("relay") / "hub",
        (servers.free_port() for _ in "ab"),
    )
    home.mkdir()
    (home / "config.toml").write_text(f"broker = '127.0.0.1'\nbroker_port = {hub_port}\n")
    with ExitStack() as stack:
        usual = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(usual[0], 2 * SELECTS_LIMIT), usual[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, usual)
        hub = stack.enter_context(RunningHub(home, "--mqtt-port", str(device_port)))
        with ExitStack() as idle:
            for _ in range(SELECTS_LIMIT + 50):
                idle.enter_context(socket.create_connection((hub.host, hub.grpc_port), 60))
            eventually(lambda: psutil.Process(hub.process.pid).num_fds() > SELECTS_LIMIT + 50, 120)
            stack.enter_context(servers.mosquitto(home / "keys", device_port, hub_port))
            eventually(lambda: "Subscribed to the broker" in hub.log.read_text(), 60)
        yield hub
    assert "Traceback" not in hub.log.read_text()


def test_a_hub_with_many_connections_answers_a_burst_through_mosquitto(hub, site, connect):
    client, batches = connect(hub.new_member(site)).ready(), [batch_of(graded(f"{n}")) for n in range(200)]
    for batch in batches:
        client.publish(batch, qos=0)
    assert {client.next().acknowledged[0] for _ in batches} == {batch.items[0].id for batch in batches}


def test_a_malformed_message_blocks_nothing_behind_it(hub, site, connect):
    client = connect(hub.new_member(site)).ready()
    client.publish(b"\xff\xff not a batch")
    assert client.deliver(batch_of(graded("a"))).acknowledged
