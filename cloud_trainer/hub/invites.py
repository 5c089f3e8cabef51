"""Inviting a device or a gateway, and enrolling it."""

import re
import secrets
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

import sqlalchemy as sa
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec

from cloud_trainer.hub.certificates import INVITEE, INVITEE_SUFFIX, TOKEN_LIFE, new_key
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.members import certify, find
from cloud_trainer.hub.store import audit
from cloud_trainer.hub.store.tables import members
from edge_agent.errors import DiascreenError
from edge_agent.identity import Role
from edge_agent.identity.token import Token


def check_site(site: str) -> None:
    # A site's name goes into MQTT topics, and into a common name, which X.509 limits to 64 characters.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,47}", site):
        raise DiascreenError(f"{site!r} cannot name a site. Use up to 48 letters, digits, '-', '_' and '.'.")


def invite(hub: Hub, sites: Sequence[str], role: Role) -> str:
    """A token that enrols one device at one site, or one gateway for all of `sites`."""
    sites = list(dict.fromkeys(sites))
    if not sites or (role == "device" and len(sites) > 1):
        raise DiascreenError("A device has one site, and a gateway one or more.")
    for site in sites:
        check_site(site)
    endpoint = hub.database.endpoint()
    if endpoint is None:
        raise DiascreenError("The hub has no address yet. Start `cloud-trainer hub` first.")
    name = f"{sites[0] if role == 'device' else role}-{secrets.token_hex(5)}"
    with hub.database.writing() as connection:
        connection.execute(
            members.insert().values(name=name, role=role, sites=sites, invited_at=datetime.now(timezone.utc))
        )
        audit.note(connection, audit.OPERATOR, "invite", detail=f"{name} to {', '.join(sites)}")
    key = new_key()
    return Token(
        host=endpoint.host,
        grpc_port=endpoint.grpc_port,
        role=role,
        sites=tuple(sites),
        authority=hub.keys.authority.certificate,
        certificate=hub.keys.authority.certify(
            key.public_key(), name + INVITEE_SUFFIX, INVITEE, (), TOKEN_LIFE
        ),
        key=key,
    ).encode()


def admit(hub: Hub, name: str, signing_request: bytes, former_name: str | None = None) -> bytes:
    """Use up `name`'s token on the request's key, and return its certificate in PEM.

    With `former_name`, the key must be that member's, which stays who it is.
    """
    key = _requested_key(signing_request)
    with hub.database.writing() as connection:
        invited = find(connection, name)
        if invited is None:
            raise DiascreenError("It has no record of this token. Ask for a new one.")
        if invited.certificate or invited.spent_on:
            holder = find(connection, invited.spent_on or name)
            if not holder or holder.revoked_at or _key_of(holder.certificate) != key:
                raise DiascreenError("This token has been used. Ask for a new one.")
            return bytes(holder.certificate)
        member = invited
        if former_name:
            member = _former(connection, former_name, key, invited)
            connection.execute(members.update().where(members.c.name == name).values(spent_on=former_name))
        audit.note(connection, member.name, "enrol", detail=f"with the token of {name}")
        return certify(hub, connection, member, key)


def invited_sites(hub: Hub) -> set[str]:
    with hub.database.reading() as connection:
        return {site for member in connection.execute(members.select()) for site in member.sites}


def _former(connection: sa.Connection, name: str, key: object, invited: sa.Row[Any]) -> sa.Row[Any]:
    former = find(connection, name)
    if not former or former.revoked_at or _key_of(former.certificate) != key:
        raise DiascreenError(f"{name} is revoked, or unknown by that key. Remove identity/ to enrol as new.")
    if (former.role, set(former.sites)) != (invited.role, set(invited.sites)):
        raise DiascreenError(
            f"It is already enrolled as {name}, for {', '.join(former.sites)}, and cannot move."
        )
    return former


def _key_of(certificate: bytes | None) -> object:
    return certificate and x509.load_pem_x509_certificate(certificate).public_key()


def _requested_key(signing_request: bytes) -> ec.EllipticCurvePublicKey:
    try:
        request = x509.load_pem_x509_csr(signing_request)
        key = request.public_key()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion) as error:
        raise DiascreenError("The signing request is not PKCS #10 in PEM.") from error
    if not (isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name == "secp256r1"):
        raise DiascreenError("The signing request is not for a P-256 key.")
    if not request.is_signature_valid:
        raise DiascreenError("The signing request is not signed by its own key.")
    return key
