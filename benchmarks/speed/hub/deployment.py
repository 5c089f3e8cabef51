"""Databases that sync to disk, hubs on them, and members with real certificates."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import grpc
import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from cloud_trainer.hub.certificates import MEMBER_LIFE, new_key
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.keys import Keys
from cloud_trainer.hub.store.tables import members
from edge_agent.identity import tls
from tests.cloud_trainer.hub import servers

ABSENT = pytest.skip.Exception
"""Raised by a server that is not installed."""


@contextmanager
def databases(folder: Path) -> Iterator[dict[str, Callable[[str], str]]]:
    """For each kind that is installed, a function from a new database's name to its URL."""
    kinds = {"SQLite": lambda name: f"sqlite:///{folder / name}.db"}
    folder.chmod(0o711)  # PostgreSQL may run as another user
    with ExitStack() as stack:
        with suppress(ABSENT):
            kinds["PostgreSQL"] = stack.enter_context(servers.postgresql(durable_in=folder))
        yield kinds


def new_home(home: Path, keys: Path, **settings: object) -> Path:
    shutil.copytree(keys, home / "keys")
    (home / "config.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items()))
    return home


@dataclass(frozen=True)
class Credentials:
    name: str
    role: str
    sites: tuple[str, ...]
    authority: bytes
    certificate: bytes
    key: bytes

    def channel(self, port: int) -> grpc.Channel:
        secrets = {"authority": self.authority, "certificate": self.certificate, "key": self.key}
        return tls.grpc_channel("127.0.0.1", port, **secrets)


def certify(keys: Path, role: str, sites_of_each: Sequence[Sequence[str]]) -> list[Credentials]:
    authority, certified = Keys(keys).authority, []
    trusted = authority.certificate.public_bytes(Encoding.PEM)
    for number, sites in enumerate(sites_of_each):
        name, key = f"{role}-{number:010}", new_key()
        pem = authority.certify(key.public_key(), name, role, sites, MEMBER_LIFE).public_bytes(Encoding.PEM)
        certified.append(Credentials(name, role, tuple(sites), trusted, pem, tls.key_pem(key)))
    return certified


def enrol(hub: Hub, certified: Sequence[Credentials]) -> None:
    now = datetime.now(timezone.utc)
    rows = [
        {name: getattr(one, name) for name in ("name", "role", "sites", "certificate")} for one in certified
    ]
    with hub.database.writing() as connection:
        connection.execute(members.insert().values(invited_at=now, seen_at=now), rows)
