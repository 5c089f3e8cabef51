"""The hub as a client of Mosquitto. Replicas share one subscription, so each batch reaches one of them."""

import asyncio
import hashlib
import logging
import secrets
import ssl
from contextlib import suppress
from typing import cast

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from cloud_trainer.hub.deliveries import Deliveries
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.members import Lapsed
from edge_agent.identity import tls
from edge_agent.wire import topics
from edge_agent.wire.limits import KEEPALIVE_SECONDS

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
TICK_SECONDS = 1.0


class Relay:
    """The topic names the device, and deploy/hub/acl ties the topic to its certificate.

    The event loop drives paho. Its own thread uses `select`, which fails on a socket numbered over 1023, as
    a new one is once a few hundred devices are connected.
    """

    def __init__(self, hub: Hub, deliveries: Deliveries, host: str, port: int) -> None:
        self._deliveries, keys = deliveries, hub.keys
        self._host, self._port = host, port
        self._context = tls.ssl_context(
            authority=keys.authority_file, certificate=keys.replica_file, key=keys.replica_key_file
        )
        # Mosquitto lets anyone join a group. An intruder would be sent nothing, but its turns would be lost.
        self._group = hashlib.sha256(b"group" + keys.replica_key_file.read_bytes()).hexdigest()[:32]
        self._name = f"hub:{secrets.token_hex(8)}"
        self._client: Client | None = None
        self._answering: set[asyncio.Task[None]] = set()
        self._reachable: bool | None = None

    async def __aenter__(self) -> None:
        self._running = asyncio.create_task(self._stay_connected())

    async def __aexit__(self, *_: object) -> None:
        self._running.cancel()
        await asyncio.wait([self._running], timeout=5)

    async def _stay_connected(self) -> None:
        while True:
            client = Client(CallbackAPIVersion.VERSION2, self._name, reconnect_on_failure=False)
            client.tls_set_context(self._context)
            with suppress(OSError, UnicodeError):  # the latter, for a host such as a..b
                await asyncio.to_thread(client.connect, self._host, self._port, KEEPALIVE_SECONDS)
                if link := client.socket():
                    await self._drive(client, cast(ssl.SSLSocket, link))
            self._report(False)
            await asyncio.sleep(RETRY_SECONDS)

    async def _drive(self, client: Client, link: ssl.SSLSocket) -> None:
        """Until the connection ends."""
        loop = asyncio.get_running_loop()

        def read() -> None:
            client.loop_read()
            while client.socket() and link.pending():  # TLS holds bytes of which the socket tells nothing
                client.loop_read()

        client.on_socket_register_write = lambda *_: loop.add_writer(link, client.loop_write)
        client.on_socket_unregister_write = lambda *_: loop.remove_writer(link)  # type: ignore[assignment]
        client.on_socket_close = lambda *_: loop.remove_reader(link)  # type: ignore[assignment]
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = self._on_message
        loop.add_reader(link, read)
        self._client = client
        try:
            while client.socket():
                await asyncio.sleep(TICK_SECONDS)
                client.loop_misc()
        finally:
            self._client = None
            client.disconnect()
            client.loop_write()

    def _on_connect(self, client: Client, _data: None, _flags: object, code: ReasonCode, _: object) -> None:
        if code.is_failure:
            log.error("The broker refused this hub: %s.", code)
        else:
            client.subscribe(f"$share/{self._group}/{topics.batches('+')}")

    def _on_subscribe(
        self, client: Client, _data: None, _id: int, codes: list[ReasonCode], _: object
    ) -> None:
        if codes[0].is_failure:
            log.error("The broker refused this hub's subscription. Check its ACL.")
            client.disconnect()
        else:
            self._report(True)

    def _on_message(self, _client: Client, _data: None, message: MQTTMessage) -> None:
        task = asyncio.create_task(self._answer(topics.device_of(message.topic), bytes(message.payload)))
        self._answering.add(task)  # the loop holds a task only weakly
        task.add_done_callback(self._answering.discard)

    async def _answer(self, name: str, payload: bytes) -> None:
        try:
            if (receipt := await self._deliveries.answer(name, payload)) and self._client:
                self._client.publish(topics.receipts(name), receipt)
        except Lapsed:
            log.warning("Ignored a message from %r, which is not a current device.", name)

    def _report(self, reachable: bool) -> None:
        address = tls.address(self._host, self._port)
        if reachable and not self._reachable:
            log.info("Subscribed to the broker at %s.", address)
        elif not reachable and self._reachable is not False:
            log.error("Cannot reach the broker at %s. Trying again.", address)
        self._reachable = reachable
