"""Who may sign in. The file is read at each use, so that a change takes effect at once."""

import hashlib
import hmac
import secrets
import unicodedata
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically
from edge_agent.locks import exclusive

LEAST_PASSWORD = 10
LONGEST_NAME = 64


class Login(BaseModel):
    salt: str
    scrypt: str


class _File(BaseModel):
    format: Literal[1] = 1
    logins: dict[str, Login] = {}


class Logins:
    def __init__(self, file: Path) -> None:
        self._file = file

    def all(self) -> dict[str, Login]:
        try:
            return _File.model_validate_json(self._file.read_bytes()).logins
        except FileNotFoundError:
            return {}
        except ValidationError as error:
            raise DiascreenError(f"{self._file} is damaged. Remove it, and add the logins again.") from error

    def add(self, name: str, password: str) -> None:
        """Add a login, or change its password, which ends its sessions."""
        if not 0 < len(name) <= LONGEST_NAME or name != name.strip() or ":" in name or not name.isprintable():
            raise DiascreenError(f"A name has 1 to {LONGEST_NAME} characters, no colon and no outer spaces.")
        if len(password) < LEAST_PASSWORD:
            raise DiascreenError(f"A password needs at least {LEAST_PASSWORD} characters.")
        salt = secrets.token_hex(16)
        self._set(name, Login(salt=salt, scrypt=_stretch(password, salt)))

    def remove(self, name: str) -> None:
        if name not in self.all():
            raise DiascreenError(f"There is no login {name!r}.")
        self._set(name, None)

    def check(self, name: str, password: str) -> Login | None:
        """Takes as long for an unknown name as for a wrong password."""
        login = self.all().get(name)
        given = _stretch(password, login.salt if login else "")
        return login if login and hmac.compare_digest(given, login.scrypt) else None

    def _set(self, name: str, login: Login | None) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with exclusive(self._file.with_suffix(".lock"), 10, "Another login is being changed. Try again."):
            logins = {each: kept for each, kept in (self.all() | {name: login}).items() if kept}
            write_atomically(self._file, _File(logins=logins).model_dump_json().encode(), 0o600)


def _stretch(password: str, salt: str) -> str:
    typed = unicodedata.normalize("NFKC", password).encode(errors="replace")
    return hashlib.scrypt(typed, salt=salt.encode(), n=2**14, r=8, p=5).hex()
