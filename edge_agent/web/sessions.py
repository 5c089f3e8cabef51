"""Signing in and out. Sessions are kept in memory, and timed by a clock that cannot be set."""

import secrets
import time
from threading import Lock
from typing import NamedTuple

from starlette.exceptions import HTTPException

from edge_agent.web.logins import Login, Logins

SESSION_SECONDS = 12 * 3600
MAX_FAILURES = 5
FAILURE_SECONDS = 60


class _Session(NamedTuple):
    name: str
    login: Login
    ends: float


class Sessions:
    def __init__(self, logins: Logins) -> None:
        self._logins = logins
        self._open: dict[str, _Session] = {}
        self._failures: list[tuple[float, str]] = []
        self._checking = Lock()

    def check(self, name: str, password: str, address: str) -> Login | None:
        """One check at a time, so that guesses in parallel gain nothing and leave a core for screening."""
        if not self._checking.acquire(timeout=10):
            raise HTTPException(503, "Too many people are signing in. Try again.")
        try:
            now = time.monotonic()
            self._failures = [failure for failure in self._failures if failure[0] > now - FAILURE_SECONDS]
            if sum(origin == address for _, origin in self._failures) >= MAX_FAILURES:
                raise HTTPException(429, "Too many wrong passwords. Wait a minute, and try again.")
            if not (login := self._logins.check(name, password)):
                self._failures.append((now, address))
            return login
        finally:
            self._checking.release()

    def open(self, name: str, login: Login) -> str:
        now, token = time.monotonic(), secrets.token_urlsafe(32)
        for old, session in list(self._open.items()):
            if session.ends < now:
                self.close(old)
        self._open[token] = _Session(name, login, now + SESSION_SECONDS)
        return token

    def user(self, token: str) -> str | None:
        session = self._open.get(token)
        if session and session.ends > time.monotonic():
            return session.name if self._logins.all().get(session.name) == session.login else None
        return None

    def close(self, token: str) -> None:
        self._open.pop(token, None)
