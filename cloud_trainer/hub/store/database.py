"""Opening and migrating the database, its transactions, and the hub's own row."""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from cloud_trainer.hub.store.tables import hub, members
from edge_agent.errors import DiascreenError

MIGRATIONS = Path(__file__).parent / "migrations"
RELEASES_SKIPPED = 1000


@dataclass(frozen=True)
class Endpoint:
    """Where clinics reach the hub."""

    host: str
    grpc_port: int
    mqtt_port: int


class Database:
    def __init__(self, url: str | sa.URL) -> None:
        try:
            # An error's text would otherwise quote patient IDs.
            self._engine = sa.create_engine(url, hide_parameters=True, pool_pre_ping=True)
            if self._engine.dialect.name == "sqlite":
                sa.event.listen(self._engine, "connect", _prepare_sqlite)
                sa.event.listen(self._engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
            self._migrate()
        except CommandError as error:
            raise DiascreenError("The hub's database is from a later version. Upgrade Diascreen.") from error
        except (sa.exc.SQLAlchemyError, ImportError) as error:
            cause = getattr(error, "orig", error)
            raise DiascreenError(f"Cannot open the hub's database: {cause}") from error

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._engine.connect()

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction that no other writer overlaps, in this process or another."""
        with self._engine.begin() as connection:
            connection.execute(hub.update().values(last_position=hub.c.last_position))
            yield connection

    def state(self) -> sa.Row[Any]:
        with self.reading() as connection:
            return connection.execute(hub.select()).one()

    def endpoint(self) -> Endpoint | None:
        """Where the hub listens, or last did. None before its first start."""
        state = self.state()
        return Endpoint(state.host, state.grpc_port, state.mqtt_port) if state.host else None

    def set_endpoint(self, endpoint: Endpoint) -> None:
        with self.writing() as connection:
            connection.execute(hub.update().values(asdict(endpoint)))

    def mark_restored(self) -> None:
        """Allow for what happened between the backup and its restore."""
        with self.writing() as connection:
            # Devices resend what they kept, and gateways read from the first result.
            connection.execute(hub.update().values(epoch=secrets.token_hex(8)))
            # Devices refuse a number that they have passed.
            connection.execute(hub.update().values(last_release=hub.c.last_release + RELEASES_SKIPPED))
            # A token that the backup holds as unused may have been used since.
            connection.execute(members.delete().where(members.c.certificate.is_(None)))

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        with self._engine.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def _prepare_sqlite(connection: Any, _record: object) -> None:
    # Left to itself, sqlite3 begins no transaction for DDL, and a cut migration would be half applied.
    connection.isolation_level = None
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
