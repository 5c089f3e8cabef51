"""A client's connection, read one whole packet at a time, within size and idle limits."""

import asyncio
import io
import logging

from amqtt.adapters import BufferReader, ReaderAdapter, StreamReaderAdapter
from amqtt.errors import MQTTError, NoDataError
from amqtt.mqtt.connect import ConnectPacket
from amqtt.mqtt.packet import CONNECT, PUBLISH, MQTTFixedHeader
from amqtt.session import Session

from cloud_trainer.hub.certificates import Member
from edge_agent.wire.limits import MAX_BATCH_BYTES

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
MAX_IDLE_SECONDS = 300
MAX_PACKET_BYTES = MAX_BATCH_BYTES + 1024  # the topic counts too
MAX_WAITING_BATCHES = 4
QOS_2_FLAG = 0b100


class Link(ReaderAdapter):
    """amqtt reads from this. A packet that breaks a limit looks to it like the end of the stream."""

    def __init__(self, member: Member, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.member = member
        self.session: Session | None = None
        self.closed = asyncio.Event()
        self._reader, self._writer = reader, writer
        self._packet = io.BytesIO()
        self._patience: float = CONNECT_SECONDS

    async def peek_connect(self) -> ConnectPacket | None:
        """The first packet, if it is a CONNECT. It stays for amqtt to read."""
        packet = await self._next_packet()
        if not packet or packet[0] >> 4 != CONNECT:
            return None
        try:
            connect = await ConnectPacket.from_stream(BufferReader(packet))
        except (MQTTError, NoDataError, ValueError):
            return None
        self._packet = io.BytesIO(packet)
        self._patience = min(1.5 * connect.keep_alive or MAX_IDLE_SECONDS, MAX_IDLE_SECONDS)  # MQTT-3.1.2-24
        return connect

    async def read(self, n: int = -1) -> bytes:
        if (data := self._packet.read(n)) or n == 0:
            return data
        self._packet = io.BytesIO(await self._next_packet())
        return self._packet.read(n)

    def feed_eof(self) -> None:
        self.close()

    def close(self, cause: str | None = None) -> None:
        if cause and not self.closed.is_set():
            log.warning("Closed the MQTT connection of %s: %s", self.member.name, cause)
        self._writer.transport.abort()
        self.closed.set()

    async def _next_packet(self) -> bytes:
        if self.closed.is_set():
            return b""
        try:
            header = await asyncio.wait_for(self._next_header(), self._patience)
            if header.remaining_length > MAX_PACKET_BYTES:
                raise MQTTError("a packet was too large")
            if header.packet_type == PUBLISH and header.flags & QOS_2_FLAG:
                raise MQTTError("QoS 2 is not offered")  # amqtt would hold such messages without limit
            body = bytearray()
            # Timed by the piece: a full batch on a slow link may take longer than the keep-alive.
            while missing := header.remaining_length - len(body):
                if not (piece := await asyncio.wait_for(self._reader.read(missing), self._patience)):
                    raise EOFError
                body += piece
            return header.to_bytes() + body
        except asyncio.TimeoutError:
            self.close("it was idle")
        except MQTTError as error:
            self.close(str(error))
        except (EOFError, OSError):
            self.close()
        return b""

    async def _next_header(self) -> MQTTFixedHeader:
        # amqtt's queue has no bound. Not reading makes TCP hold back a device that outruns the database.
        while self.session and self.session.delivered_message_queue.qsize() >= MAX_WAITING_BATCHES:
            await asyncio.sleep(0.01)
        if header := await MQTTFixedHeader.from_stream(StreamReaderAdapter(self._reader)):
            return header
        raise EOFError
