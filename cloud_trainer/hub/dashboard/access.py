"""Logins and sessions, kept in the database so that every replica knows them."""

import secrets
from datetime import datetime, timedelta, timezone

import sqlalchemy as sa

from cloud_trainer.hub.store import audit
from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.tables import logins, sessions
from edge_agent.bundle import digest
from edge_agent.web.logins import Login, Logins
from edge_agent.web.sessions import SESSION_SECONDS, Sessions


class SharedLogins(Logins):
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, Login]:
        with self._database.reading() as connection:
            return {r.name: Login(salt=r.salt, scrypt=r.scrypt) for r in connection.execute(logins.select())}

    def _set(self, name: str, login: Login | None) -> None:
        with self._database.writing() as connection:
            connection.execute(logins.delete().where(logins.c.name == name))
            if login:
                connection.execute(logins.insert().values(name=name, **login.model_dump()))
            audit.note(connection, audit.OPERATOR, "set-login" if login else "remove-login", detail=name)


class SharedSessions(Sessions):
    """A session names its login by the salt, so a new password ends it."""

    def __init__(self, database: Database) -> None:
        super().__init__(SharedLogins(database))
        self._database = database

    def open(self, name: str, login: Login) -> str:
        now, token = datetime.now(timezone.utc), secrets.token_urlsafe(32)
        ends = now + timedelta(seconds=SESSION_SECONDS)
        with self._database.writing() as connection:
            connection.execute(sessions.delete().where(sessions.c.ends_at < now))
            connection.execute(sessions.insert().values(digest=_digest(token), salt=login.salt, ends_at=ends))
            audit.note(connection, audit.OPERATOR, "sign-in", detail=name)
        return token

    def user(self, token: str) -> str | None:
        query = sa.select(logins.c.name).join(sessions, sessions.c.salt == logins.c.salt)
        current = sessions.c.digest == _digest(token), sessions.c.ends_at > datetime.now(timezone.utc)
        with self._database.reading() as connection:
            return connection.execute(query.where(*current)).scalar_one_or_none()

    def close(self, token: str) -> None:
        with self._database.writing() as connection:
            connection.execute(sessions.delete().where(sessions.c.digest == _digest(token)))


def _digest(token: str) -> str:
    return digest(token.encode(errors="replace"))
