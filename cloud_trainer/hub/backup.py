"""Backup and restore. A backup is one SQLite file, whichever database and store of parts the hub uses."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.keys import save_keys
from cloud_trainer.hub.store import tables
from cloud_trainer.hub.store.database import Database, mark_restored
from edge_agent.bundle import digest
from edge_agent.errors import DiascreenError

# Beside the hub's own tables, whose schema version the file carries.
_files = sa.Table(
    "files",
    sa.MetaData(),
    sa.Column("folder", sa.String, primary_key=True),
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)


def backup(hub: Hub, file: Path) -> None:
    """Safe while the hub runs. The file appears whole or not at all, and only its owner can read it."""
    if file.exists():
        raise DiascreenError(f"{file} exists. Choose another name.")
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder) / "backup"
        draft.touch(mode=0o600)
        with closing(_open(draft)) as copy, copy.writing() as target:
            with hub.database.snapshot() as source:
                _copy_tables(source, target)
            _files.create(target)
            for key in hub.keys.files():
                target.execute(
                    _files.insert(), {"folder": "keys", "name": key.name, "content": key.read_bytes()}
                )
            for name in target.scalars(sa.select(tables.release_parts.c.digest).distinct()).all():
                content = hub.parts.read(name)
                if digest(content) != name:
                    raise DiascreenError(f"The bundle part {name} is damaged. Release its bundle again.")
                target.execute(_files.insert(), {"folder": "parts", "name": name, "content": content})
        draft.rename(file)


def restore(file: Path, home: Path) -> None:
    """Into the database and store that the home's config.toml names, which must be unused."""
    if not _is_backup(file):
        raise DiascreenError(f"{file} is not a whole backup from `cloud-trainer backup`.")
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(_open(shutil.copyfile(file, Path(folder) / "backup"))) as copy,  # opening it may migrate it
        copy.snapshot() as source,
    ):
        files = sa.select(_files.c.name, _files.c.content)
        keys = {
            Path(name).name: data for name, data in source.execute(files.where(_files.c.folder == "keys"))
        }
        if not (home / "keys").exists():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            save_keys(home / "keys", keys)
        if (home / "keys/authority.pem").read_bytes() != keys["authority.pem"]:
            raise DiascreenError(f"{home} has another hub's keys. Restore into a new home.")
        with Hub(home) as hub:
            _require_unused(hub.database.state())
            for part in source.execute(files.where(_files.c.folder == "parts")):
                hub.parts.add(part.content)
            with hub.database.writing() as target:
                _require_unused(target.execute(tables.hub.select()).one())
                _copy_tables(source, target)
                mark_restored(target)


def _require_unused(state: sa.Row[Any]) -> None:
    if state.host or state.last_release:
        raise DiascreenError("That database is in use. Restore into a new home, or an empty database.")


def _open(file: Path) -> Database:
    return Database(sa.URL.create("sqlite", database=str(file)))


def _is_backup(file: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?immutable=1", uri=True)) as copy:
            keys = copy.execute("SELECT count(*) FROM files WHERE folder = 'keys'").fetchone()[0]
            return bool(keys) and copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    except sqlite3.Error:
        return False


def _copy_tables(source: sa.Connection, target: sa.Connection) -> None:
    target.execute(tables.hub.delete())
    for table in tables.metadata.sorted_tables:
        # PostgreSQL would not move a sequence past numbers that it was handed.
        columns = [column for column in table.c if column is not table.autoincrement_column]
        query = sa.select(*columns).order_by(*table.primary_key).execution_options(yield_per=500)
        for rows in source.execute(query).partitions():
            target.execute(table.insert(), [row._asdict() for row in rows])
