"""What a device remembers of one task's releases. Each is verified again whenever it is read from disk."""

import logging
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from edge_agent.bundle.signature import Release
from edge_agent.errors import BundleError
from edge_agent.identity import Identity
from edge_agent.wire.v1.releases_pb2 import SignedRelease

log = logging.getLogger(__name__)


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Statement(_Stored):
    text: str
    signature: bytes

    @classmethod
    def of(cls, signed: SignedRelease) -> "Statement":
        return cls(text=signed.statement.decode(), signature=signed.signature)

    @cached_property
    def release(self) -> Release:
        return Release.model_validate_json(self.text)

    def verify(self, identity: Identity) -> None:
        signed = SignedRelease(statement=self.text.encode(), signature=self.signature)
        Release.verify(signed, identity.release_key, identity.site)


class Standing(_Stored):
    format: Literal[1] = 1
    fleet: Statement | None = None
    site: Statement | None = None
    """The last of each that was offered, whether or not it ran: none older may follow it."""
    installed: list[Statement] = []
    """The release in use, then the one to go back to if it crashes."""
    failures: dict[int, str] = {}
    shadows: dict[int, dict[str, int | float]] = {}
    """By release number, for the hub."""

    @property
    def offered(self) -> list[Statement]:
        """Those that hold a model, the site's first."""
        return [one for one in (self.site, self.fleet) if one and one.release.parts]


def read_standing(file: Path, identity: Identity | None) -> Standing:
    return _verified(file.read_bytes(), identity) if identity and file.exists() else Standing()


@lru_cache(16)
def _verified(content: bytes, identity: Identity) -> Standing:
    try:
        standing = Standing.model_validate_json(content)
        for statement in filter(None, (standing.fleet, standing.site, *standing.installed)):
            statement.verify(identity)
    except (ValidationError, BundleError):
        log.error("A kept release is damaged, or another hub's. The starter runs until the hub resends it.")
        return Standing()
    return standing
