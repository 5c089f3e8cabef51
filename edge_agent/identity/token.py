"""The one-time token that `invite` prints: the hub's address, its CA, and a certificate that only enrols."""

import base64
from dataclasses import dataclass

import grpc
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_der_private_key,
)
from google.protobuf.message import DecodeError

from edge_agent.errors import DiascreenError
from edge_agent.identity import tls
from edge_agent.wire.v1 import enrolment_pb2

_PREFIX = "diascreen1_"


@dataclass(frozen=True, kw_only=True)
class Token:
    host: str
    grpc_port: int
    role: str
    sites: tuple[str, ...]
    authority: x509.Certificate
    certificate: x509.Certificate
    key: PrivateKeyTypes

    def encode(self) -> str:
        message = enrolment_pb2.Token(
            host=self.host,
            grpc_port=self.grpc_port,
            role=self.role,
            sites=self.sites,
            authority=self.authority.public_bytes(Encoding.DER),
            certificate=self.certificate.public_bytes(Encoding.DER),
            key=self.key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption()),
        )
        return _PREFIX + base64.urlsafe_b64encode(message.SerializeToString()).decode().rstrip("=")

    @classmethod
    def decode(cls, text: str) -> "Token":
        text = "".join(text.split())  # mail and terminals wrap long lines
        if not text.startswith(_PREFIX):
            raise DiascreenError(f"That is not a token: `cloud-trainer invite` prints one, as {_PREFIX}...")
        try:
            message = enrolment_pb2.Token.FromString(base64.urlsafe_b64decode(text[len(_PREFIX) :] + "=="))
            return cls(
                host=message.host,
                grpc_port=message.grpc_port,
                role=message.role,
                sites=tuple(message.sites),
                authority=x509.load_der_x509_certificate(message.authority),
                certificate=x509.load_der_x509_certificate(message.certificate),
                key=load_der_private_key(message.key, None),
            )
        except (ValueError, TypeError, DecodeError, UnsupportedAlgorithm, x509.InvalidVersion) as error:
            raise DiascreenError("The token is cut short or damaged. Copy all of it again.") from error

    def channel(self) -> grpc.Channel:
        return tls.grpc_channel(
            self.host,
            self.grpc_port,
            authority=self.authority.public_bytes(Encoding.PEM),
            certificate=self.certificate.public_bytes(Encoding.PEM),
            key=tls.key_pem(self.key),
        )
