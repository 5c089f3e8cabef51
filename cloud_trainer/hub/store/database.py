"""Opening and migrating the database, its transactions, and the hub's own row."""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from cloud_trainer.hub.store import audit
from cloud_trainer.hub.store.failures import cause_of
from cloud_trainer.hub.store.tables import hub, images, members, sessions
from edge_agent.errors import DiascreenError

MIGRATIONS = Path(__file__).parent / "migrations"
RELEASES_SKIPPED = 1000
MIGRATION_LOCK = 0xD1A5
POSTGRESQL_TIMEOUTS = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}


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
            timeouts = POSTGRESQL_TIMEOUTS if sa.make_url(url).get_backend_name() == "postgresql" else {}
            self._engine = sa.create_engine(
                url, hide_parameters=True, pool_pre_ping=True, pool_use_lifo=True, connect_args=timeouts
            )
            if self._engine.dialect.name == "sqlite":
                sa.event.listen(self._engine, "connect", _prepare_sqlite)
                sa.event.listen(self._engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
            self._migrate()
        except CommandError as error:
            raise DiascreenError("The hub's database is from a later version. Upgrade Diascreen.") from error
        except (sa.exc.SQLAlchemyError, ImportError) as error:
            raise DiascreenError(f"Cannot open the hub's database: {cause_of(error)}") from error

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._engine.connect()

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction that no other writer overlaps, in this process or another."""
        with self._engine.begin() as connection:
            if connection.dialect.name == "postgresql":  # a replica that hangs must not hold up the others
                connection.exec_driver_sql(
                    "SELECT set_config('lock_timeout', '30s', true),"
                    " set_config('idle_in_transaction_session_timeout', '20s', true),"
                    # A plan that was kept from when a table was small would go on reading all of it.
                    " set_config('plan_cache_mode', 'force_custom_plan', true)"
                )
            connection.execute(hub.update().values(last_position=hub.c.last_position))
            yield connection

    def appending(self) -> AbstractContextManager[sa.Connection]:
        """A transaction for rows that need no order, and so no turn among the writers."""
        return self._engine.begin()

    def snapshot(self) -> AbstractContextManager[sa.Connection]:
        """Reads that all see one moment. SQLite's always do."""
        if self._engine.dialect.name == "postgresql":
            return self._engine.execution_options(isolation_level="REPEATABLE READ").connect()
        return self.reading()

    def flush_journal(self) -> None:
        """Leave no deleted row in SQLite's journal."""
        if self._engine.dialect.name == "sqlite":
            with closing(self._engine.raw_connection()) as connection:
                connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def claim(self, authority: str) -> None:
        """Tie the database to one set of keys, which all its replicas must have."""
        if self.state().authority is None:
            with self.writing() as connection:
                connection.execute(hub.update().where(hub.c.authority.is_(None)).values(authority=authority))
        if self.state().authority != authority:
            raise DiascreenError("The database belongs to a hub with other keys. Copy that hub's keys/ here.")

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

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        with self._engine.begin() as connection:
            if connection.dialect.name == "postgresql":  # replicas start at once
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def mark_restored(connection: sa.Connection) -> None:
    """Allow for what happened between a backup and its restore."""
    # Devices resend what they kept, and gateways read from the first result.
    connection.execute(hub.update().values(epoch=secrets.token_hex(8)))
    # Devices refuse a number that they have passed.
    connection.execute(hub.update().values(last_release=hub.c.last_release + RELEASES_SKIPPED))
    # A backup holds no image, so devices share theirs again.
    connection.execute(images.update().values(digest=None))
    # A token that the backup holds as unused may have been used since.
    connection.execute(
        members.delete().where(members.c.certificate.is_(None), members.c.revoked_at.is_(None))
    )
    connection.execute(sessions.delete())  # some may have been signed out since
    audit.note(connection, audit.OPERATOR, "restore")


def _prepare_sqlite(connection: Any, _record: object) -> None:
    # Left to itself, sqlite3 begins no transaction for DDL, and a cut migration would be half applied.
    connection.isolation_level = None
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
    # A group of results touches thousands of pages of the indexes: by default each is written several times.
    for pragma in ("cache_size=-32768", "wal_autocheckpoint=16384"):
        connection.execute(f"PRAGMA {pragma}")
    connection.execute("PRAGMA secure_delete=ON")  # an erased patient must not linger in free pages
