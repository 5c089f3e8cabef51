"""Running the hub: the gRPC services and the broker, on one event loop."""

import asyncio
import gc
import ipaddress
import logging
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TypeVar

import grpc
from grpc_health.v1.health import SERVICE_NAME as HEALTH
from grpc_health.v1.health_pb2_grpc import add_HealthServicer_to_server
from grpc_reflection.v1alpha import reflection

from cloud_trainer.hub import drift, images
from cloud_trainer.hub.broker import DeviceBroker, Relay
from cloud_trainer.hub.dashboard.serving import serving
from cloud_trainer.hub.deliveries import Deliveries
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.releases.trials import promote_proven
from cloud_trainer.hub.services.changes import Changes
from cloud_trainer.hub.services.enrolment import Enrolment
from cloud_trainer.hub.services.gateway import Gateway
from cloud_trainer.hub.services.learning import Learning
from cloud_trainer.hub.services.releases import Releases
from cloud_trainer.hub.services.uplink import Uplink
from cloud_trainer.hub.store.database import Endpoint, mark_restored
from cloud_trainer.hub.store.failures import STORAGE_ERRORS, cause_of
from edge_agent.errors import DiascreenError
from edge_agent.identity.tls import address
from edge_agent.locks import exclusive
from edge_agent.wire.limits import KEEPALIVE_SECONDS, MAX_BATCH_BYTES, TRANSFER_SECONDS
from edge_agent.wire.v1.enrolment_pb2_grpc import add_EnrolmentServicer_to_server
from edge_agent.wire.v1.gateway_pb2_grpc import add_GatewayServicer_to_server
from edge_agent.wire.v1.learning_pb2_grpc import add_LearningServicer_to_server
from edge_agent.wire.v1.releases_pb2_grpc import add_ReleasesServicer_to_server
from edge_agent.wire.v1.uplink_pb2_grpc import add_UplinkServicer_to_server

log = logging.getLogger(__name__)

DEFAULT = Endpoint(host="127.0.0.1", grpc_port=7443, mqtt_port=8883)
GRPC_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or a second hub would silently share the port
    ("grpc.max_receive_message_length", MAX_BATCH_BYTES),
    ("grpc.keepalive_time_ms", 4 * KEEPALIVE_SECONDS * 1000),
    # By default a server hangs up on a client that pings more than once in five minutes.
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_SECONDS * 1000 // 2),
    # A ping's answer queues behind a slow transfer, and by default the link is cut when it is a minute late.
    ("grpc.http2.ping_timeout_ms", TRANSFER_SECONDS * 1000),
    # gRPC makes this TCP's user timeout too, which at 20 s ends a slow download behind a load balancer.
    ("grpc.keepalive_timeout_ms", 4 * KEEPALIVE_SECONDS * 1000),
]

CHORE_SECONDS = 60
DRIFT_SECONDS = 5
"""Of each round, so that judging a backlog neither slows ingest nor holds up the other chores."""

T = TypeVar("T")


def serve(hub: Hub, ready: Callable[[Endpoint], None], *, restored: bool = False) -> None:
    """Run until SIGINT or SIGTERM. `restored` says that the database was put back to an earlier state."""
    with exclusive(hub.home / "hub.lock", 0, f"A hub is already running in {hub.home}."):
        if restored:
            with hub.database.writing() as connection:
                mark_restored(connection)
        # A group of results is tens of thousands of objects, which the default would walk again and again.
        gc.set_threshold(100_000)
        # Each device holds several connections, and a process may at first open only 1,024 files.
        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(most, 2**16)), most))
        asyncio.run(_serve(hub, ready))


def interface_for(host: str) -> str:
    """A hub whose name is this machine's own is not opened to the network."""
    try:
        if ipaddress.ip_address(host).is_loopback:
            return host
    except ValueError:
        if host == "localhost":
            return "127.0.0.1"
    return "::" if socket.has_dualstack_ipv6() else "0.0.0.0"


async def _serve(hub: Hub, ready: Callable[[Endpoint], None]) -> None:
    last = hub.database.endpoint()
    host = hub.settings.host or (last or DEFAULT).host
    interface = interface_for(host)
    server = grpc.aio.server(options=GRPC_OPTIONS)
    credentials = grpc.ssl_server_credentials(
        [(hub.keys.key_file.read_bytes(), hub.keys.certificate_file.read_bytes())],
        hub.keys.authority_file.read_bytes(),
        require_client_auth=True,
    )

    def bind_grpc(port: int) -> int:
        return server.add_secure_port(address(interface, port), credentials)

    def bind_mqtt(port: int) -> socket.socket:
        family = socket.AF_INET6 if ":" in interface else socket.AF_INET
        return socket.create_server((interface, port), family=family, dualstack_ipv6=interface == "::")

    changes, deliveries = Changes(hub.database), Deliveries(hub)
    async with AsyncExitStack() as stack:
        broker: Relay | DeviceBroker
        if hub.settings.broker:
            mqtt_port = hub.settings.mqtt_port or (last or DEFAULT).mqtt_port
            broker = Relay(hub, deliveries, hub.settings.broker, hub.settings.broker_port)
        else:
            listener = stack.enter_context(_bind(bind_mqtt, "mqtt_port", hub, last))
            mqtt_port = listener.getsockname()[1]
            broker = DeviceBroker(hub, deliveries, listener, changes.revocations)
        endpoint = Endpoint(host, _bind(bind_grpc, "grpc_port", hub, last), mqtt_port)
        if hub.settings.web_port is not None:
            public = not ipaddress.ip_address(interface).is_loopback
            stack.enter_context(serving(hub, hub.settings.web_port, host if public else None))
        hub.database.set_endpoint(endpoint)
        if last and endpoint != last:
            log.warning("The hub's address has changed. Edit identity/hub.json on each device and gateway.")

        _add_services(server, hub, endpoint, changes, deliveries)
        await stack.enter_async_context(broker)
        await server.start()
        stack.push_async_callback(
            server.stop, 0.2
        )  # streams never end, and clients repeat a call that is cut
        stopping = asyncio.Event()
        for stop in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop, stopping.set)
        work = stopping.wait(), deliveries.run(), changes.poll(), _do_chores(hub)
        jobs = [asyncio.ensure_future(job) for job in work]
        ready(endpoint)
        done, _ = await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()


def _add_services(
    server: grpc.aio.Server, hub: Hub, endpoint: Endpoint, changes: Changes, deliveries: Deliveries
) -> None:
    add_EnrolmentServicer_to_server(Enrolment(hub, endpoint.mqtt_port), server)
    add_UplinkServicer_to_server(Uplink(hub, deliveries), server)
    add_ReleasesServicer_to_server(Releases(hub, changes.releases), server)
    add_GatewayServicer_to_server(Gateway(hub, changes.results), server)
    add_LearningServicer_to_server(Learning(hub), server)
    add_HealthServicer_to_server(changes.health, server)
    own = [f"diascreen.v1.{name}" for name in ("Enrolment", "Uplink", "Releases", "Learning", "Gateway")]
    reflection.enable_server_reflection([*own, HEALTH, reflection.SERVICE_NAME], server)


async def _do_chores(hub: Hub) -> None:
    chores: dict[str, Callable[[], object]] = {
        "check for drift": lambda: drift.check(hub.database, DRIFT_SECONDS),
        "promote releases": lambda: promote_proven(hub),
        "delete erased images": lambda: images.sweep(hub),
    }
    while True:
        await asyncio.sleep(CHORE_SECONDS)
        for name, chore in chores.items():
            try:
                await asyncio.to_thread(chore)
            except (*STORAGE_ERRORS, ValueError) as error:  # no device's numbers may stop the hub
                log.error("Cannot %s: %s", name, cause_of(error))


def _bind(bind: Callable[[int], T], setting: str, hub: Hub, last: Endpoint | None) -> T:
    """Port 0 takes a free port: the last one if it can, since that is where enrolled devices look."""
    wanted: int | None = getattr(hub.settings, setting)
    ports = [wanted or getattr(last or DEFAULT, setting)]
    if wanted == 0:
        ports = [*ports, 0] if last else [0]
    for port in ports:
        try:
            return bind(port)
        except (OSError, RuntimeError):  # gRPC raises the latter
            continue
    flag = f"--{setting.replace('_', '-')}"
    raise DiascreenError(f"Cannot listen on port {port}. Stop what uses it, or choose another with {flag}.")
