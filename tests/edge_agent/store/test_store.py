import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.errors import DiascreenError
from edge_agent.store import FileVersion, Store, StoreError, claim, is_claimed
from edge_agent.wire.results import result_from_proto
from edge_agent.wire.v1.uplink_pb2 import Receipt, Refusal
from tests.fleet import eventually, graded, ungraded


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "home")) as store:
        yield store


def queued(store, limit=1000, skip=()):
    return [item.result.scan_id for item in store.outbox.pending(limit, skip)]


def acknowledge_all(store, epoch="one"):
    store.outbox.settle(Receipt(epoch=epoch, acknowledged=[item.id for item in store.outbox.pending(1000)]))


def test_a_result_and_its_item_survive_reopening(tmp_path):
    result = graded("a", file="caf\udce9.jpg", features=b"\x00\x3c")
    file = FileVersion("/scans/caf\udce9.jpg", 1, 2, 3)
    with closing(Store(tmp_path)) as store:
        store.commit(result)
        store.files.add([file])
    with closing(Store(tmp_path)) as store:
        assert list(store.results()) == [result]
        assert store.files.find() == [file]
        [item] = store.outbox.pending(10)
        assert result_from_proto(item.result) == replace(result, file=None)


def test_nothing_is_kept_of_a_commit_that_fails(store, tmp_path):
    with closing(sqlite3.connect(tmp_path / "home/agent.db")) as db:
        db.execute("CREATE TRIGGER full BEFORE INSERT ON outbox BEGIN SELECT RAISE(FAIL, 'no room'); END")
    with pytest.raises(StoreError, match="no room"):
        store.commit(graded("a"), b"photo")
    assert (store.count(), store.photos.size()) == (0, 0)


def test_a_photo_that_a_crash_took_is_kept_again_when_it_is_sent_again(store, tmp_path):
    store.commit(graded("a"), b"photo")
    (tmp_path / "home/photos/a").unlink()
    store.commit(graded("a"), b"photo")
    assert store.photos.read("a") == b"photo"


def test_the_first_graded_result_stands(store):
    first = graded("a")
    assert store.commit(ungraded("a")) == store.commit(ungraded("a", reason="Later."))
    assert store.commit(first) == first
    assert store.commit(replace(first, model="newer")) == store.commit(ungraded("a")) == first
    assert list(store.results()) == [first]
    assert queued(store) == ["a", "a"]


def test_a_cloned_home_never_repeats_an_item_id(tmp_path):
    Store(tmp_path / "one").close()
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    ids = set()
    for home in ("one", "two"):
        with closing(Store(tmp_path / home)) as store:
            store.commit(graded("a"))
            ids |= {item.id for item in store.outbox.pending(10)}
    assert len(ids) == 2


def test_a_batch_takes_both_the_newest_and_the_oldest(store):
    for number in range(10):
        store.commit(graded(str(number)))
    assert queued(store, 1) == ["9"]
    assert queued(store, 4) == ["0", "1", "8", "9"]
    assert queued(store, 2, skip={item.id for item in store.outbox.pending(4)}) == ["2", "7"]


def test_a_new_epoch_resends_what_is_still_kept(store):
    store.commit(graded("old"))
    acknowledge_all(store)
    store.outbox.age(60, keep_seconds=100)
    store.commit(graded("recent"))
    acknowledge_all(store)
    store.commit(graded("unsent"))
    store.outbox.age(60, keep_seconds=100)
    assert queued(store) == ["unsent"]
    store.outbox.settle(Receipt(epoch="two"))
    assert queued(store) == ["recent", "unsent"]
    assert store.count() == 3


def test_a_refused_item_is_kept_and_blocks_nothing(store):
    store.commit(graded("bad"))
    store.commit(graded("good"))
    bad = store.outbox.pending(2)[0]
    store.outbox.settle(Receipt(epoch="one", refused=[Refusal(id=bad.id, reason="No.")]))
    store.outbox.age(1e9, keep_seconds=1)
    assert queued(store) == ["good"]
    assert store.outbox.counts() == {"pending": 1, "acknowledged": 0, "refused": 1}


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(st.sampled_from(["commit", "commit", "deliver", "lose", "late", "restore"]), max_size=25))
def test_the_hub_ends_with_every_result_whatever_is_lost_late_or_restored(tmp_path_factory, steps):
    with closing(Store(tmp_path_factory.mktemp("home"))) as store:
        hub, epoch, lost = set(), 0, []

        def deliver():
            items = store.outbox.pending(2)
            hub.update(item.result.scan_id for item in items)
            return Receipt(epoch=str(epoch), acknowledged=[item.id for item in items])

        for number, step in enumerate(steps):
            if step == "commit":
                store.commit(graded(str(number)))
            elif step == "deliver":
                store.outbox.settle(deliver())
            elif step == "lose":
                lost.append(deliver())
            elif step == "late" and lost:
                store.outbox.settle(lost.pop(0))
            elif step == "restore":
                hub.clear()
                epoch += 1
        for _ in range(len(steps) + 1):
            store.outbox.settle(deliver())
        assert hub == {result.scan_id for result in store.results()}
        assert queued(store) == []


def test_a_newer_or_damaged_database_is_an_error_and_is_left_alone(tmp_path):
    file = tmp_path / "agent.db"
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="newer Diascreen"):
        Store(tmp_path)
    damaged = tmp_path / "damaged/agent.db"
    damaged.parent.mkdir()
    damaged.write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match="Cannot use"):
        Store(damaged.parent)
    assert damaged.read_bytes() == b"not a database" * 100


def test_only_its_owner_can_read_the_database(store, tmp_path):
    store.commit(graded("a"))
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "home").iterdir()} == {0o600}


def test_a_home_has_one_agent(tmp_path):
    with claim(tmp_path):
        assert is_claimed(tmp_path)
        with pytest.raises(DiascreenError, match="already runs"), claim(tmp_path):
            pass
    assert not is_claimed(tmp_path)


def test_results_that_come_together_share_a_commit_and_one_that_fails_spoils_no_other(store):
    def commit_together(names):
        with ThreadPoolExecutor(len(names)) as pool, store._committing:
            commits = [pool.submit(store.commit, graded(name), name.encode()) for name in names]
            eventually(lambda: len(store._arrivals) == len(names))
        return [commit.exception() or commit.result().scan_id for commit in commits]

    statements = []
    with store._database.reading() as db:
        db.set_trace_callback(statements.append)
        db.execute(
            "CREATE TRIGGER bad BEFORE INSERT ON outbox WHEN new.scan_id = 'bad'"
            " BEGIN SELECT RAISE(FAIL, 'refused'); END"
        )
    assert commit_together(["a", "b", "a"]) == ["a", "b", "a"]
    assert statements.count("COMMIT") == 1
    before, failure, after = commit_together(["c", "bad", "d"])
    assert (before, type(failure), after) == ("c", StoreError, "d")
    assert sorted(queued(store)) == [store.photos.read(name).decode() for name in "abcd"]
