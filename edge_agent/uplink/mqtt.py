"""Batches over MQTT, at QoS 0: at any other, paho keeps a second queue in memory, and only receipts count."""

import logging
from collections.abc import Callable

from google.protobuf.message import DecodeError
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edge_agent.errors import DiascreenError
from edge_agent.identity import Identity
from edge_agent.identity.tls import address
from edge_agent.uplink.protocol import Answer
from edge_agent.wire import topics
from edge_agent.wire.limits import KEEPALIVE_SECONDS
from edge_agent.wire.v1.uplink_pb2 import Batch, Receipt

log = logging.getLogger(__name__)

CONNECT_SECONDS = 15.0
"""paho's own 5 must cover the whole TLS handshake too, which a slow link with one lost packet exceeds."""


class MqttTransport:
    def __init__(self, identity: Identity, answer: Callable[[Answer], None]) -> None:
        self._answer = answer
        self._name = identity.name
        self._address = address(identity.host, identity.mqtt_port)
        self._subscribed = False
        self._client = Client(
            CallbackAPIVersion.VERSION2, identity.name, clean_session=True, reconnect_on_failure=False
        )
        self._client.connect_timeout = CONNECT_SECONDS
        self._client.on_connect = self._on_connect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_message = self._on_message
        self._client.on_disconnect = self._on_disconnect
        try:
            self._client.tls_set_context(identity.ssl_context())
            self._client.connect(identity.host, identity.mqtt_port, KEEPALIVE_SECONDS)
        except OSError as error:
            raise self._failure(error) from error
        self._client.loop_start()

    def send(self, batch: Batch) -> None:
        if self._subscribed:  # before that, its receipt would be lost
            self._client.publish(topics.batches(self._name), batch.SerializeToString())

    def close(self) -> None:
        client = self._client
        # paho closes its wake-up sockets only when it is freed, which a reference cycle would put off.
        client.on_connect = client.on_subscribe = client.on_message = client.on_disconnect = None
        client.disconnect()  # this ends paho's thread, for which `loop_stop` would wait with no timeout

    def _on_connect(self, client: Client, _data: None, _flags: object, code: ReasonCode, _: object) -> None:
        if code.is_failure:
            self._answer(DiascreenError(f"The hub's broker refused this device: {code}."))
        else:
            client.subscribe(topics.receipts(self._name))

    def _on_subscribe(
        self, _client: Client, _data: None, _id: int, codes: list[ReasonCode], _: object
    ) -> None:
        if codes[0].is_failure:
            self._answer(DiascreenError("The hub's broker denies this device its receipts. Check its ACL."))
        else:
            self._subscribed = True
            self.send(Batch())  # in place of the greeting, which will have come too early

    def _on_message(self, _client: Client, _data: None, message: MQTTMessage) -> None:
        try:
            self._answer(Receipt.FromString(bytes(message.payload)))
        except DecodeError:
            log.warning("Ignored a receipt that could not be read.")

    def _on_disconnect(self, *_: object) -> None:
        self._answer(self._failure("the connection closed"))

    def _failure(self, cause: object) -> DiascreenError:
        return DiascreenError(
            f"Cannot reach the broker at {self._address}. Check that it runs, and the network. ({cause})"
        )
