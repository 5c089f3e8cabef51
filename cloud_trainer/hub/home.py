"""A hub's state, which the running hub and commands such as `invite` open at the same time."""

from pathlib import Path

from cryptography.hazmat.primitives.hashes import SHA256
from sqlalchemy import URL

from cloud_trainer.hub.allowances import Allowances
from cloud_trainer.hub.keys import Keys, create_keys
from cloud_trainer.hub.settings import HubSettings
from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.files import Files
from cloud_trainer.hub.store.parts import Parts
from edge_agent.config import load_settings
from edge_agent.errors import DiascreenError
from edge_agent.locks import exclusive


class Hub:
    """The settings, keys, database and bundle parts in `home`. `flags` override its config.toml."""

    def __init__(self, home: Path, *, create: bool = False, **flags: object) -> None:
        self.home = home
        self.settings = load_settings(HubSettings, home / "config.toml", **flags)
        keys, file = home / "keys", home / "hub.db"
        if not create and not keys.exists():
            raise DiascreenError(f"No hub has run in {home}. Start `cloud-trainer hub`, or check --home.")
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with exclusive(home / "setup.lock", 60, f"Another command is still setting up {home}. Try again."):
            if not self.settings.database and not file.exists():
                file.touch(mode=0o600)  # SQLite gives its journal the same mode
            self.database = Database(self.settings.database or URL.create("sqlite", database=str(file)))
            if not keys.exists() and self.database.state().authority is None:
                create_keys(keys)
        self.keys = Keys(keys)
        self.database.claim(self.keys.authority.certificate.fingerprint(SHA256()).hex())
        self.parts = Parts(self.settings.parts or str(home / "parts"))
        # Beside the parts, because an erasure at any replica must reach every image.
        images = self.settings.images or f"{(self.settings.parts or str(home)).rstrip('/')}/images"
        self.images = Files(images, "shared images")
        self.allowances = Allowances()

    def __enter__(self) -> "Hub":
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()
