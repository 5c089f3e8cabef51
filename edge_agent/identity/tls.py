"""Mutual TLS to the hub. Clients verify a fixed name, so that the hub's address may change."""

import ssl
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from edge_agent.errors import DiascreenError
from edge_agent.wire.limits import KEEPALIVE_SECONDS, TRANSFER_SECONDS

HUB_NAME = "hub.diascreen.internal"
# A hub that stops cancels the calls under way.
_UNREACHED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def key_pem(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def grpc_channel(
    host: str, port: int, *, authority: bytes, certificate: bytes, key: bytes, bulk: bool = False
) -> grpc.Channel:
    """The credentials are in PEM. A channel for `bulk` transfers is slower to give up on a silent link."""
    options = [
        ("grpc.ssl_target_name_override", HUB_NAME),
        # Without pings, a stream on a link that died silently waits for ever.
        ("grpc.keepalive_time_ms", KEEPALIVE_SECONDS * 1000),
        ("grpc.http2.max_pings_without_data", 0),
        # The default backs off to two minutes, and shares that state with other channels.
        ("grpc.max_reconnect_backoff_ms", 5000),
        ("grpc.max_receive_message_length", 2**26),  # a visit is never split across pages
        ("grpc.use_local_subchannel_pool", 1),
    ]
    if bulk:  # a ping's answer queues behind a transfer, which gRPC would cut off when it is a minute late
        options.append(("grpc.http2.ping_timeout_ms", TRANSFER_SECONDS * 1000))
    credentials = grpc.ssl_channel_credentials(authority, key, certificate)
    return grpc.secure_channel(f"dns:///{address(host, port)}", credentials, options)


class _HubContext(ssl.SSLContext):
    def wrap_socket(self, *args: Any, **kwargs: Any) -> ssl.SSLSocket:
        # paho passes the address that it dialled, and has no option to verify another name.
        kwargs["server_hostname"] = HUB_NAME
        return super().wrap_socket(*args, **kwargs)


def ssl_context(*, authority: Path, certificate: Path, key: Path) -> ssl.SSLContext:
    context = _HubContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(authority)
    context.load_cert_chain(certificate, key)
    return context


def check_dates(certificate: x509.Certificate, what: str) -> None:
    """gRPC reports a wrong clock or an expired certificate only as a closed socket."""
    now = datetime.now(timezone.utc)
    if now < certificate.not_valid_before_utc:
        raise DiascreenError(f"This machine's clock says {now:%Y-%m-%d}, before {what} was issued. Set it.")
    if now > certificate.not_valid_after_utc:
        raise DiascreenError(
            f"By this machine's clock ({now:%Y-%m-%d}), {what} expired on "
            f"{certificate.not_valid_after_utc:%Y-%m-%d}. Set the clock, or run `enroll` with a new token."
        )


def explain_failure(error: grpc.RpcError, hub: str) -> DiascreenError:
    """A failed call, in the user's words."""
    if error.code() in _UNREACHED:
        return DiascreenError(
            f"Cannot reach the hub at {hub}. Check that it runs, and the network. ({error.details()})"
        )
    return DiascreenError(f"The hub refused: {error.details()}")
