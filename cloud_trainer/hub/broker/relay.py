"""The hub as a client of Mosquitto. Replicas share one subscription, so each batch reaches one of them."""

import hashlib
import logging
import secrets

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from cloud_trainer.hub import members
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.ingest import ingest_payload
from cloud_trainer.hub.store.failures import STORAGE_ERRORS, log_failure
from edge_agent.identity import tls
from edge_agent.wire import topics
from edge_agent.wire.limits import KEEPALIVE_SECONDS

log = logging.getLogger(__name__)


class Relay:
    """The topic names the device, and deploy/hub/acl ties the topic to its certificate."""

    def __init__(self, hub: Hub, host: str, port: int) -> None:
        self._database, keys = hub.database, hub.keys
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
        self._client.on_disconnect = None
        self._client.disconnect()

    def _on_connect(self, client: Client, _data: None, _flags: object, code: ReasonCode, _: object) -> None:
        if not code.is_failure:
            client.subscribe(f"$share/{self._group}/{topics.batches('+')}")

    def _on_message(self, client: Client, _data: None, message: MQTTMessage) -> None:
        name = topics.device_of(message.topic)
        try:
            device = members.enrolled(self._database, name)
            if not (device and device.role == "device" and members.in_good_standing(self._database, device)):
                log.warning("Ignored a message from %r, which is not a current device.", name)
            elif receipt := ingest_payload(self._database, device.sites[0], name, bytes(message.payload)):
                client.publish(topics.receipts(name), receipt)
        except STORAGE_ERRORS as error:
            log_failure(error)

    def _report(self, reachable: bool) -> None:
        if reachable and not self._reachable:
            log.info("Subscribed to the broker at %s.", self._address)
        elif not reachable and self._reachable is not False:
            log.error("Cannot reach the broker at %s. Trying again.", self._address)
        self._reachable = reachable
