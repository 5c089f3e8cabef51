"""Enrolled devices and gateways: whether one may still act, its renewal, and its revocation."""

from datetime import datetime, timedelta, timezone
from typing import Any

import sqlalchemy as sa
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from cloud_trainer.hub.certificates import INVITEE, MEMBER_LIFE, Member
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.store import audit, tables
from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.tables import members
from edge_agent.errors import DiascreenError
from edge_agent.identity.renewal import RENEW_WITHIN

SEEN_PRECISION = timedelta(minutes=1)


def find(connection: sa.Connection, name: str) -> sa.Row[Any] | None:
    return connection.execute(members.select().where(members.c.name == name)).one_or_none()


def in_good_standing(database: Database, member: Member) -> bool:
    """Asked on every call and message, because TLS checks a certificate only at the handshake."""
    now = datetime.now(timezone.utc)
    if now > member.certificate.not_valid_after_utc:
        return False
    with database.reading() as connection:
        row = find(connection, member.name)
    if row and row.revoked_at:
        return False
    if member.role != INVITEE and not (row and row.seen_at and now - row.seen_at < SEEN_PRECISION):
        with database.writing() as connection:
            if not find(connection, member.name):  # it enrolled after the backup that was restored
                pem = member.certificate.public_bytes(Encoding.PEM)
                known = {"name": member.name, "role": member.role, "sites": member.sites, "certificate": pem}
                connection.execute(members.insert().values(**known, invited_at=now))
            connection.execute(members.update().where(members.c.name == member.name).values(seen_at=now))
    return True


def revoked_names(database: Database) -> set[str]:
    with database.reading() as connection:
        return set(connection.scalars(sa.select(members.c.name).where(members.c.revoked_at.is_not(None))))


def enrolled(database: Database, name: str) -> Member | None:
    """By the hub's records, for a broker that passes on only a name."""
    with database.reading() as connection:
        row = find(connection, name)
    return Member(x509.load_pem_x509_certificate(row.certificate)) if row and row.certificate else None


def certify(hub: Hub, connection: sa.Connection, row: sa.Row[Any], key: ec.EllipticCurvePublicKey) -> bytes:
    """Issue and record the member's next certificate, in PEM."""
    certificate = hub.keys.authority.certify(key, row.name, row.role, row.sites, MEMBER_LIFE)
    pem = certificate.public_bytes(Encoding.PEM)
    connection.execute(members.update().where(members.c.name == row.name).values(certificate=pem))
    return pem


def renew(hub: Hub, member: Member) -> bytes:
    """The member's newest certificate, which is issued now if one is due."""
    key = member.certificate.public_key()
    with hub.database.writing() as connection:
        row = find(connection, member.name)
        newest = row and row.certificate and x509.load_pem_x509_certificate(row.certificate)
        if not (row and newest and isinstance(key, ec.EllipticCurvePublicKey) and newest.public_key() == key):
            raise DiascreenError("It knows this name by another key.")
        if newest.not_valid_after_utc - datetime.now(timezone.utc) > RENEW_WITHIN:
            return bytes(row.certificate)
        audit.note(connection, member.name, "renew")
        return certify(hub, connection, row, key)


def revoke(database: Database, name: str) -> None:
    """For good. It also cancels a token that has not been used."""
    with database.writing() as connection:
        if not (row := find(connection, name)):
            raise DiascreenError(f"Nothing is named {name!r}. `cloud-trainer fleet` lists the names.")
        if not row.revoked_at:
            now = datetime.now(timezone.utc)
            connection.execute(members.update().where(members.c.name == name).values(revoked_at=now))
            connection.execute(tables.hub.update().values(revocations=tables.hub.c.revocations + 1))
            audit.note(connection, audit.OPERATOR, "revoke", detail=name)
