"""Enrolled devices and gateways: whether one may still act, its renewal, and its revocation."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from typing import Any

import sqlalchemy as sa
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from cloud_trainer.hub.certificates import INVITEE, MEMBER_LIFE, Member, holder
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.store import audit, tables
from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.tables import members
from edge_agent.errors import DiascreenError
from edge_agent.identity.renewal import RENEW_WITHIN

SEEN_PRECISION = timedelta(minutes=1)
_STANDING = sa.select(*members.c["name", "certificate", "revoked_at", "seen_at"]).where(
    members.c.name.in_(sa.bindparam("names"))
)


class Lapsed(DiascreenError):
    def __init__(self) -> None:
        super().__init__("This member is revoked, or has expired.")


def find(connection: sa.Connection, name: str) -> sa.Row[Any] | None:
    return connection.execute(members.select().where(members.c.name == name)).one_or_none()


def standing(database: Database, senders: Sequence[Member | str]) -> list[Member | None]:
    """Each one that may still act. A bare name, from a broker, is taken to hold its newest certificate.

    Asked on every call and message, because TLS checks a certificate only at the handshake.
    """
    names = [sender if isinstance(sender, str) else sender.name for sender in senders]
    now = datetime.now(timezone.utc)
    with database.reading() as connection:
        rows = {row.name: row for row in connection.execute(_STANDING, {"names": list(set(names))})}
    current: list[Member | None] = []
    unseen: dict[str, Member] = {}
    for name, sender in zip(names, senders, strict=True):
        _, pem, revoked_at, seen_at = rows.get(name, (name, None, None, None))
        member = sender if isinstance(sender, Member) else holder(pem) if pem else None
        if not member or revoked_at or now > member.expires_at:
            member = None
        elif member.role != INVITEE and not (seen_at and abs(now - seen_at) < SEEN_PRECISION):
            unseen[name] = member
        current.append(member)
    if unseen:
        with database.writing() as connection:
            for name in unseen.keys() - rows.keys():
                if not find(connection, name):  # it enrolled after the backup that was restored
                    member = unseen[name]
                    pem = member.certificate.public_bytes(Encoding.PEM)
                    known = {"name": name, "role": member.role, "sites": member.sites, "certificate": pem}
                    connection.execute(members.insert().values(**known, invited_at=now))
            connection.execute(members.update().where(members.c.name.in_(unseen)).values(seen_at=now))
    return current


def in_good_standing(database: Database, member: Member | str) -> bool:
    return standing(database, [member])[0] is not None


def revoked_names(database: Database) -> set[str]:
    with database.reading() as connection:
        return set(connection.scalars(sa.select(members.c.name).where(members.c.revoked_at.is_not(None))))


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
