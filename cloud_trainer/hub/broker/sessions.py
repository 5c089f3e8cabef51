"""Who may connect, and what happens to what they publish. It overrides private methods of amqtt 0.12.1."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterable
from contextlib import suppress
from typing import Any

from amqtt.adapters import StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.contexts import Action, BrokerConfig, ListenerConfig, ListenerType
from amqtt.errors import ProtocolHandlerError
from amqtt.mqtt.connack import NOT_AUTHORIZED, SERVER_UNAVAILABLE, ConnackPacket
from amqtt.mqtt.connect import ConnectPacket
from amqtt.mqtt.constants import QOS_0
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.session import Session
from cryptography import x509
from sqlalchemy.exc import SQLAlchemyError

from cloud_trainer.hub.broker.link import CONNECT_SECONDS, Link
from cloud_trainer.hub.certificates import Member
from cloud_trainer.hub.deliveries import Deliveries
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.members import Lapsed, in_good_standing, revoked_names
from edge_agent.wire import topics

log = logging.getLogger(__name__)

_NO_DATABASE = "the database cannot be used"


class DeviceBroker(Broker):
    """A device publishes only to the hub, and hears only its own receipts. Nothing is relayed or retained."""

    def __init__(
        self, hub: Hub, deliveries: Deliveries, listener: socket.socket, revocations: AsyncIterable[None]
    ) -> None:
        # amqtt's own listener makes the client's certificate optional, so connections are handed to it.
        external = ListenerConfig(type=ListenerType.EXTERNAL)
        super().__init__(BrokerConfig(listeners={"default": external}, plugins={}))
        logging.getLogger("amqtt").setLevel(logging.ERROR)  # some of its warnings quote whole packets
        self._hub = hub
        self._deliveries = deliveries
        self._listener = listener
        self._revocations = revocations
        self._links: dict[str, Link] = {}
        self._connections: dict[Link, asyncio.Task[Any] | None] = {}

    async def __aenter__(self) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self._hub.keys.authority_file)
        context.load_cert_chain(self._hub.keys.certificate_file, self._hub.keys.key_file)
        await self.start()
        self._server = await asyncio.start_server(
            self._serve, sock=self._listener, ssl=context, ssl_handshake_timeout=CONNECT_SECONDS
        )
        self._policing = asyncio.create_task(self._close_revoked())

    async def __aexit__(self, *_: object) -> None:
        self._policing.cancel()
        self._server.close()
        for link in self._connections:
            link.close()
        if serving := [task for task in self._connections.values() if task]:
            await asyncio.wait(serving, timeout=5)
        await self.shutdown()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        link = Link(Member(x509.load_der_x509_certificate(certificate)), reader, writer)
        self._connections[link] = asyncio.current_task()
        try:
            if connect := await link.peek_connect():
                if refusal := _refusal(link.member, connect) or await self._lapsed(link.member):
                    code = SERVER_UNAVAILABLE if refusal == _NO_DATABASE else NOT_AUTHORIZED
                    writer.write(ConnackPacket.build(0, code).to_bytes())
                    await asyncio.sleep(0)  # Python 3.10 hands TLS data to the socket on the next turn
                    link.close(refusal)
                else:
                    await self._run_session(link, writer)
        finally:
            link.close()
            del self._connections[link]

    async def _run_session(self, link: Link, writer: asyncio.StreamWriter) -> None:
        name = link.member.name
        if earlier := self._links.get(name):
            earlier.close()  # amqtt forgets the earlier session, but leaves its connection open
        self._links[name] = link
        session = asyncio.create_task(self.external_connected(link, StreamWriterAdapter(writer), "default"))
        session.add_done_callback(lambda _: link.close())
        await link.closed.wait()
        session.cancel()
        (outcome,) = await asyncio.gather(session, return_exceptions=True)
        if isinstance(outcome, Exception) and not isinstance(outcome, ProtocolHandlerError | OSError):
            log.error("The MQTT session of %s failed.", name, exc_info=outcome)
        if self._links.get(name) is link:
            del self._links[name]
            await self._cleanup_session(name)

    async def _authenticate(self, session: Session, _: ListenerConfig) -> bool:
        """`_serve` has decided already: amqtt asks only after it has replaced or resumed a session."""
        link = self._links[str(session.client_id)]
        link.session, session.attributes["diascreen.link"] = session, link
        session.keep_alive = 0  # the link keeps time; amqtt's timer would cut its reads in half
        return True

    async def _topic_filtering(self, session: Session, topic: str, action: Action) -> bool:
        own = topics.batches if action == Action.PUBLISH else topics.receipts
        return topic == own(str(session.client_id))

    async def _publish_retained_messages_for_subscription(self, *_: object) -> None:
        """Nothing is retained, and amqtt would look again for every other device whenever one connects."""

    async def _handle_message_delivery(
        self, client_session: Session, handler: BrokerProtocolHandler, wait_deliver: asyncio.Future[Any]
    ) -> bool:
        link: Link = client_session.attributes["diascreen.link"]
        device, message = link.member, wait_deliver.result()
        if message is None:
            return True
        if not await self._topic_filtering(client_session, message.topic, Action.PUBLISH):
            link.close("it published to a topic that is not its own")
            return False
        try:
            receipt = await self._deliveries.answer(device, bytes(message.data))
        except Lapsed:
            link.close("it is revoked, or has expired")
            return False
        topic = topics.receipts(device.name)
        if receipt and self.subscriptions.get(topic):
            # At QoS 0, because a device that misses a receipt sends its batch again.
            await handler.mqtt_publish(topic, receipt, QOS_0, retain=False)
        return not link.closed.is_set()

    async def _close_revoked(self) -> None:
        async for _ in self._revocations:
            with suppress(SQLAlchemyError):  # each message is checked too
                for name in await asyncio.to_thread(revoked_names, self._hub.database) & self._links.keys():
                    self._links[name].close("it is revoked")

    async def _lapsed(self, device: Member) -> str | None:
        try:
            current = await asyncio.to_thread(in_good_standing, self._hub.database, device)
        except SQLAlchemyError:
            return _NO_DATABASE
        return None if current else "it is revoked, or has expired"


def _refusal(member: Member, connect: ConnectPacket) -> str | None:
    if member.role != "device":
        return "it is not a device"
    if connect.client_id != member.name:
        return "its client ID is not its certificate's name"
    if connect.will_flag or not connect.clean_session_flag:
        return "wills and persistent sessions are not offered"
    return None
