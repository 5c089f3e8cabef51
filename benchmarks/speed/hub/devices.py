"""Simulated devices: each has its own connection, and sends a batch and waits for its receipt.

The MQTT client is written out here because a thousand of paho's would cost more than the hub.
"""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path

import grpc
from amqtt.mqtt.packet import CONNECT, PUBLISH, SUBSCRIBE, MQTTFixedHeader

from benchmarks.speed.hub.deployment import Credentials
from edge_agent.identity import HUB_NAME
from edge_agent.wire import topics

Send = Callable[[bytes], Awaitable[bytes]]


async def over_grpc(device: Credentials, port: int, stack: AsyncExitStack) -> Send:
    credentials = grpc.ssl_channel_credentials(device.authority, device.key, device.certificate)
    options = [("grpc.ssl_target_name_override", HUB_NAME)]
    channel = grpc.aio.secure_channel(f"ipv4:127.0.0.1:{port}", credentials, options)
    await stack.enter_async_context(channel)
    return channel.unary_unary("/diascreen.v1.Uplink/Deliver")


async def over_mqtt(device: Credentials, port: int, stack: AsyncExitStack, folder: Path) -> Send:
    context = _context(device, folder)
    reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=context, server_hostname=HUB_NAME)
    stack.callback(writer.transport.abort)

    async def ask(kind: int, flags: int, body: bytes) -> bytes:
        writer.write(MQTTFixedHeader(kind, flags, len(body)).to_bytes() + body)
        _, digit = await reader.readexactly(2)
        length, shift = digit & 127, 7
        while digit & 128:
            (digit,) = await reader.readexactly(1)
            length, shift = length | (digit & 127) << shift, shift + 7
        return await reader.readexactly(length)

    batches, receipts = _text(topics.batches(device.name)), _text(topics.receipts(device.name))
    await ask(CONNECT, 0, _text("MQTT") + b"\4\2" + (300).to_bytes(2, "big") + _text(device.name))
    await ask(SUBSCRIBE, 2, b"\0\1" + receipts + b"\0")

    async def send(batch: bytes) -> bytes:
        return (await ask(PUBLISH, 0, batches + batch)).removeprefix(receipts)

    return send


@cache
def _context(device: Credentials, folder: Path) -> ssl.SSLContext:
    (file := folder / "device.pem").write_bytes(device.certificate + device.key)
    context = ssl.create_default_context(cadata=device.authority.decode())
    context.load_cert_chain(file)
    return context


def _text(text: str) -> bytes:
    return len(text).to_bytes(2, "big") + text.encode()
