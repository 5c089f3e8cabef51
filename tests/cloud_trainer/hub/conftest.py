import queue
import ssl
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import grpc
import paho.mqtt.client as mqtt
import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from cloud_trainer.hub.certificates import Authority, new_key
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.keys import Keys
from edge_agent.identity import HUB_NAME, tls
from edge_agent.identity.token import Token
from edge_agent.wire import topics
from edge_agent.wire.v1.uplink_pb2 import Receipt
from tests.fleet import RunningHub
from tests.shared_hub import hub as hub
from tests.shared_hub import site as site


@pytest.fixture
def state(tmp_path):
    """A hub's state, with nothing running."""
    with Hub(tmp_path / "state", create=True) as opened:
        yield opened


@dataclass
class Stranger:
    """A client that trusts the hub and presents `files` (certificate and key), or nothing."""

    name: str
    hub: RunningHub
    files: tuple[Path, Path] | None

    def channel(self):
        certificate, key = (file.read_bytes() for file in self.files) if self.files else (None, None)
        authority = (self.hub.home / "keys/authority.pem").read_bytes()
        return grpc.secure_channel(
            f"{self.hub.host}:{self.hub.grpc_port}",
            grpc.ssl_channel_credentials(authority, key, certificate),
            [("grpc.ssl_target_name_override", HUB_NAME)],
        )

    def ssl_context(self):
        context = ssl.create_default_context(cafile=self.hub.home / "keys/authority.pem")
        context.check_hostname = False
        if self.files:
            context.load_cert_chain(*self.files)
        return context


@pytest.fixture
def stranger(hub, site, tmp_path):
    def make(kind, life=timedelta(days=1)):
        name, key = f"{site}-stranger", new_key()
        if kind == "no certificate":
            return Stranger(name, hub, None)
        if kind == "token":
            token = Token.decode(hub.invite(site))
            certificate, key = token.certificate, token.key
            name = certificate.subject.rfc4514_string().split(",")[0].removeprefix("CN=")
        else:
            authority = Authority.create() if kind == "foreign" else Keys(hub.home / "keys").authority
            life = timedelta(hours=-1) if kind == "expired" else life
            certificate = authority.certify(key.public_key(), name, "device", [site], life)
        files = (tmp_path / "stranger.pem", tmp_path / "stranger.key")
        files[0].write_bytes(certificate.public_bytes(Encoding.PEM))
        files[1].write_bytes(tls.key_pem(key))
        return Stranger(name, hub, files)

    return make


class MqttClient:
    """paho, with what happens to it as a sequence of events."""

    def __init__(self, hub, member, client_id=None, clean_session=True, will=None):
        self.name = member.name
        self._events = events = queue.Queue()
        self.paho = paho = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2,
            member.name if client_id is None else client_id,
            clean_session,
            reconnect_on_failure=False,
        )
        paho.tls_set_context(member.ssl_context())
        if will:
            paho.will_set(*will)
        paho.on_connect = lambda _c, _u, _f, code, _p: events.put(
            "closed" if code.is_failure else "connected"
        )
        paho.on_disconnect = lambda *_: events.put("closed")
        paho.on_subscribe = lambda _c, _u, _m, codes, _p: events.put(
            "denied" if codes[0].is_failure else "granted"
        )
        paho.on_message = lambda _c, _u, message: events.put(Receipt.FromString(message.payload))
        try:
            paho.connect(hub.host, hub.mqtt_port)
        except OSError:
            events.put("closed")
        else:
            paho.loop_start()

    def next(self):
        return self._events.get(timeout=20)

    def subscribe(self, topic):
        self.paho.subscribe(topic, qos=1)
        return self.next()

    def ready(self):
        assert self.next() == "connected"
        assert self.subscribe(topics.receipts(self.name)) == "granted"
        return self

    def publish(self, payload, topic=None, **options):
        payload = payload if isinstance(payload, bytes) else payload.SerializeToString()
        self.paho.publish(topic or topics.batches(self.name), payload, **{"qos": 1} | options)

    def deliver(self, batch, **options):
        self.publish(batch, **options)
        return self.next()


@pytest.fixture
def connect(hub):
    clients = []

    def make(member, **options):
        clients.append(MqttClient(hub, member, **options))
        return clients[-1]

    yield make
    for client in clients:
        client.paho.disconnect()
        client.paho.loop_stop()
