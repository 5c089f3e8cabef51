"""Duplicates. TLS rejects repeated bytes, so these hold both ends' keys, and repeat whole messages.

Each sends the hub a batch, the batch again, and then the one before it, which is thus both twice and late.
"""

import select
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import grpc

from edge_agent.wire.v1.uplink_pb2 import Batch
from edge_agent.wire.v1.uplink_pb2_grpc import UplinkServicer, UplinkStub, add_UplinkServicer_to_server
from tests.chaos.proxy import Listener

PUBLISH = 3


class Repeats:
    def __init__(self):
        self.results = 0
        """How many results were repeated."""
        self._before = []

    def of(self, message, batch):
        repeats, self._before = [message, message, *self._before], [message]
        self.results += sum(item.HasField("result") for item in batch.items)
        return repeats


class GrpcRepeater(UplinkServicer):
    def __init__(self, keys, device, port):
        """`device` dials `port`, where the hub listens."""
        self.repeats = Repeats()
        device.grpc_port = port
        self._channel = device.channel()
        self._server = grpc.server(ThreadPoolExecutor(4))
        add_UplinkServicer_to_server(self, self._server)
        own = (keys.key_file.read_bytes(), keys.certificate_file.read_bytes())
        self.port = self._server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([own]))

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait(60)
        self._channel.close()

    def Deliver(self, request, context):
        hub = UplinkStub(self._channel)
        calls = [hub.Deliver.future(one, timeout=60) for one in self.repeats.of(request, request)]
        for call in calls:
            if error := call.exception():
                context.abort(error.code(), error.details())
        return calls[0].result()

    def ListAmended(self, request, context):
        context.abort(grpc.StatusCode.UNAVAILABLE, "Only batches pass.")


class MqttRepeater(Listener):
    """The device gets a receipt for each copy, so receipts come twice and late too."""

    def __init__(self, keys, device, port):
        super().__init__()
        self.repeats = Repeats()
        self._as_device, self._target = device.ssl_context(), port
        self._as_hub = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._as_hub.load_cert_chain(keys.certificate_file, keys.key_file)

    def serve(self, client):
        client.settimeout(60)
        with (
            self._as_hub.wrap_socket(client, server_side=True) as device,
            self._as_device.wrap_socket(socket.create_connection(("127.0.0.1", self._target), 60)) as broker,
        ):
            ends = (device, broker)
            while ready := [end for end in ends if end.pending()] or select.select(ends, [], [], 60)[0]:
                header, body = _packet(ready[0])
                if ready[0] is broker:
                    device.sendall(header + body)
                elif header[0] >> 4 == PUBLISH:
                    batch = Batch.FromString(body[2 + int.from_bytes(body[:2], "big") :])  # after the topic
                    broker.sendall(b"".join(self.repeats.of(header + body, batch)))
                else:
                    broker.sendall(header + body)


def _packet(link):
    header = _exactly(link, 2)
    while header[-1] & 128:
        header += _exactly(link, 1)
    return header, _exactly(link, sum((byte & 127) << 7 * at for at, byte in enumerate(header[1:])))


def _exactly(link, size):
    data = b""
    while len(data) < size:
        if not (piece := link.recv(size - len(data))):
            raise ConnectionResetError
        data += piece
    return data


REPEATERS = {"grpc": GrpcRepeater, "mqtt": MqttRepeater}
