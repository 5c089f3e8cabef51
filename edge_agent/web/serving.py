"""Serving a site from a thread: over HTTP on loopback, or over TLS."""

import asyncio
import ipaddress
import socket
from datetime import datetime, timezone
from pathlib import Path
from threading import Event

import uvicorn
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically
from edge_agent.identity.tls import key_pem

LOOPBACK = "127.0.0.1"
MAX_CONNECTIONS = 200
REQUEST_SECONDS = 30


class _Impatient(H11Protocol):
    """uvicorn waits for ever for a request's headers, so peers that vanish would use up every connection."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(REQUEST_SECONDS, self._give_up)

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        self._deadline = self.loop.call_later(REQUEST_SECONDS, self._give_up)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def _give_up(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()


class WebServer:
    """Binds at once, so that a port in use is an error at start. Port 0 takes a free one.

    `certificate` is a PEM file that holds the key too. Without one, only this machine can connect.
    """

    def __init__(
        self, site: ASGIApp, port: int, certificate: Path | None = None, host: str = "0.0.0.0"
    ) -> None:
        config = uvicorn.Config(
            site,
            ssl_certfile=certificate,
            log_config=None,
            log_level="error",
            access_log=False,  # a URL may hold an identifier
            proxy_headers=False,
            server_header=False,
            lifespan="off",
            http=_Impatient,
            ws="none",
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=2,
        )
        try:
            config.load()
            self._socket = socket.create_server((host if certificate else LOOPBACK, port))
        except OSError as error:
            raise DiascreenError(
                f"Cannot serve the page on port {port}: {error}. Check that the port is free"
                + (f", and that {certificate} holds a certificate and its key." if certificate else ".")
            ) from error
        self._server = uvicorn.Server(config)
        self.port: int = self._socket.getsockname()[1]
        self.url = f"https://{socket.gethostname()}" if certificate else f"http://{LOOPBACK}"
        self.url += f":{self.port}"

    def run(self, stop: Event) -> None:
        async def serve() -> None:
            serving = asyncio.create_task(self._server.serve([self._socket]))
            while not serving.done():
                self._server.should_exit = stop.is_set()
                await asyncio.wait([serving], timeout=0.5)
            serving.result()

        with self._socket:
            asyncio.run(serve())


def ensure_certificate(file: Path) -> str:
    """Sign a certificate for this machine unless `file` holds one, and return its SHA-256 fingerprint."""
    if not file.exists():
        key, host = ec.generate_private_key(ec.SECP256R1()), socket.gethostname()
        name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Diascreen")])
        names: list[x509.GeneralName] = [x509.DNSName(each) for each in (host, f"{host}.local", "localhost")]
        names.append(x509.IPAddress(ipaddress.ip_address(LOOPBACK)))
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
            # Fixed dates, because this machine's clock may be wrong.
            .not_valid_before(datetime(2020, 1, 1, tzinfo=timezone.utc))
            .not_valid_after(datetime(2099, 1, 1, tzinfo=timezone.utc))
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(key, hashes.SHA256())
        )
        write_atomically(file, certificate.public_bytes(Encoding.PEM) + key_pem(key), 0o600)
    try:
        return x509.load_pem_x509_certificate(file.read_bytes()).fingerprint(hashes.SHA256()).hex(":")
    except ValueError as error:
        raise DiascreenError(f"{file} holds no certificate. Remove it, and one will be made.") from error
