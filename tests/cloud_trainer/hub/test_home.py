import shutil

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.keys import create_keys
from cloud_trainer.hub.store.tables import metadata
from edge_agent.errors import DiascreenError


def test_the_migrations_build_the_schema(state):
    with state.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_sqlite_is_set_to_survive_a_power_cut(state):
    with state.database.reading() as connection:
        settings = [connection.scalar(sa.text(f"PRAGMA {name}")) for name in ("journal_mode", "synchronous")]
    assert settings == ["wal", 2]


def test_only_the_owner_reads_keys_and_results(state):
    files = [*state.home.glob("keys/*"), *state.home.glob("hub.db*")]
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


def test_a_mistyped_home_does_not_become_a_second_hub(tmp_path):
    with pytest.raises(DiascreenError, match="No hub has run"):
        Hub(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_lost_keys_are_not_silently_replaced(state):
    shutil.rmtree(state.home / "keys")
    with pytest.raises(DiascreenError, match="Restore them"):
        Hub(state.home, create=True)


def test_a_replica_with_other_keys_is_refused(state):
    shutil.rmtree(state.home / "keys")
    create_keys(state.home / "keys")
    with pytest.raises(DiascreenError, match="other keys"):
        Hub(state.home)


def test_a_database_from_a_later_version_is_refused(state):
    with state.database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(DiascreenError, match="later version"):
        Hub(state.home)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("grpc_prot = 1", "Did you mean 'grpc_port'"),
        ("host = 'https://hub'", "host"),
        ("host = 'hub:7443'", "host"),
        ("database = 'nonsense'", "Cannot open the hub's database"),
        ("parts = 'nonsense://x'", "Cannot open the store"),
    ],
)
def test_a_bad_setting_is_explained(state, line, message):
    (state.home / "config.toml").write_text(line)
    with pytest.raises(DiascreenError, match=message):
        Hub(state.home)
