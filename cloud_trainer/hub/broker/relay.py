"""The hub as a client of Mosquitto. Replicas share one subscription, so each batch reaches one of them."""

import asyncio
import hashlib
import logging
import secrets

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


class Relay:
    """The topic names the device, and deploy/hub/acl ties the topic to its certificate."""

    def __init__(self, hub: Hub, deliveries: Deliveries, host: str, port: int) -> None:
        self._deliveries, keys = deliveries, hub.keys
        self._loop = asyncio.get_running_loop()
        self._answering: set[asyncio.Task[None]] = set()
        self._address = tls.address(host, port)
        self._reachable: bool | None = None
        # Mosquitto lets anyone join a group. An intruder would be sent nothing, but its turns would be lost.
        self._group = hashlib.sha256(b"group" + keys.replica_key_file.read_bytes()).hexdigest()[:32]
        client = self._client = Client(CallbackAPIVersion.VERSION2, f"hub:{secrets.token_hex(8)}")
        client.tls_set_context(
            tls.ssl_context(
                authority=keys.authority_file, certificate=keys.replica_file, key=keys.replica_key_file
            )
        )
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_subscribe = lambda *_: self._report(True)
        client.on_connect_fail = client.on_disconnect = lambda *_: self._report(False)
        client.suppress_exceptions = True  # or one would end the client's thread
        client.enable_logger(logging.getLogger("paho"))
        client.reconnect_delay_set(1, 5)
        client.connect_async(host, port, KEEPALIVE_SECONDS)

    async def __aenter__(self) -> None:
        self._client.loop_start()

    async def __aexit__(self, *_: object) -> None:
        self._client.on_disconnect = self._client.on_message = None
        self._client.disconnect()

    def _on_connect(self, client: Client, _data: None, _flags: object, code: ReasonCode, _: object) -> None:
        if not code.is_failure:
            client.subscribe(f"$share/{self._group}/{topics.batches('+')}")

    def _on_message(self, _client: Client, _data: None, message: MQTTMessage) -> None:
        self._loop.call_soon_threadsafe(self._take, topics.device_of(message.topic), bytes(message.payload))

    def _take(self, name: str, payload: bytes) -> None:
        task = asyncio.create_task(self._answer(name, payload))
        self._answering.add(task)  # the loop holds a task only weakly
        task.add_done_callback(self._answering.discard)

    async def _answer(self, name: str, payload: bytes) -> None:
        try:
            if receipt := await self._deliveries.answer(name, payload):
                self._client.publish(topics.receipts(name), receipt)
        except Lapsed:
            log.warning("Ignored a message from %r, which is not a current device.", name)

    def _report(self, reachable: bool) -> None:
        if reachable and not self._reachable:
            log.info("Subscribed to the broker at %s.", self._address)
        elif not reachable and self._reachable is not False:
            log.error("Cannot reach the broker at %s. Trying again.", self._address)
        self._reachable = reachable
