"""The hub's keys/ folder: its authority, its own TLS certificates, and the key that signs releases."""

from pathlib import Path
from typing import TypeVar

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from cloud_trainer.hub.certificates import Authority, certify_replica, new_key
from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically
from edge_agent.identity.tls import key_pem
from edge_agent.web.serving import ensure_certificate

DASHBOARD = "dashboard.pem"

K = TypeVar("K")


class Keys:
    def __init__(self, folder: Path) -> None:
        self.authority_file = folder / "authority.pem"
        self.certificate_file = folder / "hub.pem"
        self.key_file = folder / "hub.key"
        self.replica_file = folder / "replica.pem"
        self.replica_key_file = folder / "replica.key"
        self.dashboard_file = folder / DASHBOARD
        try:
            self.authority = Authority(
                x509.load_pem_x509_certificate(self.authority_file.read_bytes()),
                _load(folder / "authority.key", EllipticCurvePrivateKey),  # type: ignore[type-abstract]
            )
            self.release_key = _load(folder / "release.key", Ed25519PrivateKey)  # type: ignore[type-abstract]
        except (OSError, ValueError) as error:
            raise DiascreenError(
                f"Cannot read the hub's keys in {folder} ({error}). Restore them from a backup: "
                "enrolled devices trust no others."
            ) from error

    def files(self) -> list[Path]:
        return [file for file in self.authority_file.parent.iterdir() if file.is_file()]


def create_keys(folder: Path) -> None:
    authority, hub_key, replica_key = Authority.create(), new_key(), new_key()
    files = {
        "authority.pem": authority.certificate.public_bytes(Encoding.PEM),
        "authority.key": key_pem(authority.key),
        "hub.pem": authority.certify_hub(hub_key.public_key()).public_bytes(Encoding.PEM),
        "hub.key": key_pem(hub_key),
        "replica.pem": certify_replica(replica_key).public_bytes(Encoding.PEM),
        "replica.key": key_pem(replica_key),
        "release.key": key_pem(Ed25519PrivateKey.generate()),
    }
    save_keys(folder, files)
    ensure_certificate(folder / DASHBOARD)  # now, so that replicas show a browser the same one


def save_keys(folder: Path, files: dict[str, bytes]) -> None:
    """The folder appears whole or not at all."""
    draft = folder.with_suffix(".draft")
    for name, content in files.items():
        write_atomically(draft / name, content, mode=0o600)
    draft.rename(folder)


def _load(file: Path, kind: type[K]) -> K:
    key = load_pem_private_key(file.read_bytes(), None)
    if not isinstance(key, kind):
        raise ValueError(f"{file.name} is the wrong kind of key")
    return key
