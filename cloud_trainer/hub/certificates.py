"""The hub's certificate authority, and what its certificates say."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property, lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from edge_agent.identity import HUB_NAME

INVITEE = "invitee"
"""The role in a token's certificate."""
INVITEE_SUFFIX = ".new"
"""Mosquitto knows a client only by its common name, so a token's must not be the member's."""
REPLICA_NAME = "hub"
"""The user in deploy/hub/acl."""

TOKEN_LIFE = timedelta(days=7)
MEMBER_LIFE = timedelta(days=365)
AUTHORITY_LIFE = timedelta(days=20 * 365)
CLOCK_SLACK = timedelta(days=1)


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())  # gRPC's TLS cannot use Ed25519


@dataclass(frozen=True)
class Member:
    """Who holds a certificate."""

    certificate: x509.Certificate

    @cached_property
    def name(self) -> str:
        name = "".join(self._values(NameOID.COMMON_NAME))
        return name.removesuffix(INVITEE_SUFFIX) if self.role == INVITEE else name

    @cached_property
    def role(self) -> str:
        return "".join(self._values(NameOID.ORGANIZATIONAL_UNIT_NAME))

    @cached_property
    def sites(self) -> list[str]:
        return self._values(NameOID.ORGANIZATION_NAME)

    @cached_property
    def expires_at(self) -> datetime:
        return self.certificate.not_valid_after_utc

    def _values(self, field: x509.ObjectIdentifier) -> list[str]:
        return [str(entry.value) for entry in self.certificate.subject.get_attributes_for_oid(field)]


@lru_cache(maxsize=2**14)
def holder(pem: bytes) -> Member:
    """Kept, because reading a certificate's subject costs more than storing a result."""
    return Member(x509.load_pem_x509_certificate(pem))


def certify_replica(key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    """Self-signed, so that Mosquitto's listener for the hub can trust it and no member."""
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, REPLICA_NAME)])
    return _draft(name, name, key.public_key(), AUTHORITY_LIFE).sign(key, hashes.SHA256())


@dataclass(frozen=True)
class Authority:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def create(cls) -> "Authority":
        key = new_key()
        name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Diascreen hub authority")])
        usage = x509.KeyUsage(
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=True,
            crl_sign=True,
            encipher_only=False,
            decipher_only=False,
        )
        draft = (
            _draft(name, name, key.public_key(), AUTHORITY_LIFE)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(usage, critical=True)
        )
        return cls(draft.sign(key, hashes.SHA256()), key)

    def certify_hub(self, key: ec.EllipticCurvePublicKey) -> x509.Certificate:
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, HUB_NAME)])
        draft = self._leaf(subject, key, AUTHORITY_LIFE, ExtendedKeyUsageOID.SERVER_AUTH)
        draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(HUB_NAME)]), critical=False)
        return draft.sign(self.key, hashes.SHA256())

    def certify(
        self, key: ec.EllipticCurvePublicKey, name: str, role: str, sites: Sequence[str], life: timedelta
    ) -> x509.Certificate:
        subject = x509.Name(
            [
                *(x509.NameAttribute(NameOID.ORGANIZATION_NAME, site) for site in sites),
                x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, role),
                x509.NameAttribute(NameOID.COMMON_NAME, name),
            ]
        )
        return self._leaf(subject, key, life, ExtendedKeyUsageOID.CLIENT_AUTH).sign(self.key, hashes.SHA256())

    def _leaf(
        self, subject: x509.Name, key: ec.EllipticCurvePublicKey, life: timedelta, use: x509.ObjectIdentifier
    ) -> x509.CertificateBuilder:
        issuer_key = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        return (
            _draft(subject, self.certificate.subject, key, life)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([use]), critical=False)
            .add_extension(issuer_key, critical=False)  # Python 3.13's default contexts insist on it
        )


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey, life: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(timezone.utc)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SLACK)
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )
