"""Trading a token for a certificate. The private key is made here, and never leaves."""

from contextlib import closing
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically
from edge_agent.identity import tls
from edge_agent.identity.credentials import (
    AUTHORITY,
    CERTIFICATE,
    FOLDER,
    HUB,
    KEY,
    HubRecord,
    Identity,
    Role,
)
from edge_agent.identity.token import Token
from edge_agent.store import Store
from edge_agent.wire.v1.enrolment_pb2 import EnrollRequest
from edge_agent.wire.v1.enrolment_pb2_grpc import EnrolmentStub

TIMEOUT_SECONDS = 30


def enroll(token: str, home: Path, role: Role = "device") -> Identity:
    """Enrol `home` with the hub that issued `token`. After a failure, the same token can be tried again.

    A home that is enrolled already, as one is whose certificate has expired, keeps its name and its key.
    """
    invitation = Token.decode(token)
    folder = home / FOLDER
    if invitation.role != role:
        raise DiascreenError(f"The token is for a {invitation.role}. Ask for one with `--role {role}`.")
    enrolled = Identity.find(home)
    if enrolled and (folder / AUTHORITY).read_bytes() != invitation.authority.public_bytes(Encoding.PEM):
        raise DiascreenError(
            f"{home} is already enrolled with another hub. To replace that, remove {folder}."
        )
    if role == "device" and (store := Store.find(home)):
        with closing(store):
            for site in invitation.sites:
                store.check_site(site)
    tls.check_dates(invitation.certificate, "the token")

    blank = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([]))
    request = blank.sign(_own_key(folder / KEY), hashes.SHA256()).public_bytes(Encoding.PEM)
    with invitation.channel() as channel:
        try:
            answer = EnrolmentStub(channel).Enroll(
                EnrollRequest(signing_request=request, name=enrolled.name if enrolled else None),
                timeout=TIMEOUT_SECONDS,
            )
        except grpc.RpcError as error:
            raise tls.explain_failure(error, tls.address(invitation.host, invitation.grpc_port)) from error

    hub = HubRecord(
        host=invitation.host,
        grpc_port=invitation.grpc_port,
        mqtt_port=answer.mqtt_port,
        release_key=answer.release_key.hex(),
    )
    write_atomically(folder / AUTHORITY, invitation.authority.public_bytes(Encoding.PEM))
    write_atomically(folder / CERTIFICATE, answer.certificate)
    write_atomically(folder / HUB, hub.model_dump_json(indent=2).encode())
    return Identity(home)


def _own_key(file: Path) -> ec.EllipticCurvePrivateKey:
    # Saved before the call, because the hub repeats a lost answer only for the same key.
    if not file.exists():
        write_atomically(file, tls.key_pem(ec.generate_private_key(ec.SECP256R1())), mode=0o600)
    key = load_pem_private_key(file.read_bytes(), None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise DiascreenError(f"{file} is not a P-256 key. Remove it and enrol again.")
    return key
