"""What enrolment leaves in a home's identity/ folder."""

import ssl
from pathlib import Path
from typing import Annotated, Literal

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.x509.oid import NameOID
from pydantic import BaseModel, Field, ValidationError

from edge_agent.config import explain
from edge_agent.errors import DiascreenError
from edge_agent.identity import tls

Role = Literal["device", "gateway"]
Port = Annotated[int, Field(ge=1, le=65535)]

FOLDER = "identity"
AUTHORITY = "authority.pem"
CERTIFICATE = "certificate.pem"
KEY = "key.pem"
HUB = "hub.json"


class HubRecord(BaseModel):
    """The content of hub.json. It is written last, so its presence means that enrolment finished."""

    format: Literal[1] = 1
    host: str
    grpc_port: Port
    mqtt_port: Port
    release_key: str


class Identity:
    """An enrolled device or gateway."""

    def __init__(self, home: Path) -> None:
        self.folder = home / FOLDER
        if not (self.folder / HUB).exists():
            raise DiascreenError(f"{home} is not enrolled. Run `enroll` with a token from the hub.")
        try:
            hub = HubRecord.model_validate_json((self.folder / HUB).read_bytes())
            self.release_key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(hub.release_key))
            self._names = self.certificate.subject
        except (ValueError, OSError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise DiascreenError(
                f"{self.folder} is damaged ({cause}). Mend it, or remove it and enrol again."
            ) from error
        self.host, self.grpc_port, self.mqtt_port = hub.host, hub.grpc_port, hub.mqtt_port
        self.name = self._subject(NameOID.COMMON_NAME)[0]
        self.role = self._subject(NameOID.ORGANIZATIONAL_UNIT_NAME)[0]
        self.sites = self._subject(NameOID.ORGANIZATION_NAME)

    @classmethod
    def find(cls, home: Path) -> "Identity | None":
        """None before enrolment."""
        return cls(home) if (home / FOLDER / HUB).exists() else None

    @property
    def certificate(self) -> x509.Certificate:
        """Read each time, as it is for each new link, because renewal replaces it."""
        return x509.load_pem_x509_certificate((self.folder / CERTIFICATE).read_bytes())

    @property
    def site(self) -> str:
        """A device's one site. A gateway may have several `sites`."""
        return self.sites[0]

    @property
    def address(self) -> str:
        return tls.address(self.host, self.grpc_port)

    def check_dates(self) -> None:
        """Raises DiascreenError if the certificate is not valid by this machine's clock."""
        tls.check_dates(self.certificate, "its certificate")

    def channel(self, *, bulk: bool = False) -> grpc.Channel:
        return tls.grpc_channel(
            self.host,
            self.grpc_port,
            authority=(self.folder / AUTHORITY).read_bytes(),
            certificate=(self.folder / CERTIFICATE).read_bytes(),
            key=(self.folder / KEY).read_bytes(),
            bulk=bulk,
        )

    def ssl_context(self) -> ssl.SSLContext:
        """For paho's `tls_set_context`. The MQTT client ID must be `name`."""
        return tls.ssl_context(
            authority=self.folder / AUTHORITY, certificate=self.folder / CERTIFICATE, key=self.folder / KEY
        )

    def _subject(self, field: x509.ObjectIdentifier) -> list[str]:
        return [str(attribute.value) for attribute in self._names.get_attributes_for_oid(field)]
