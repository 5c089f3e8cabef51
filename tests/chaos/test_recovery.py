"""Backlogs, restores, clones and damage, with a real hub and the device's own store and sender."""

import shutil
import sqlite3
from contextlib import ExitStack, closing

import pytest

from cloud_trainer.hub.backup import backup, restore
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.store.tables import results
from edge_agent.identity import Identity
from edge_agent.store import Store
from edge_agent.store.outbox import enqueue
from edge_agent.uplink import TRANSPORTS, Sender
from edge_agent.uplink.window import MOST_ITEMS
from edge_agent.wire.limits import MAX_BATCH_BYTES
from tests.edge_agent.threads import running
from tests.fleet import RunningHub, batch_of, eventually, graded, read_of

BACKLOG = 50_000


class Device(ExitStack):
    def __init__(self, home, uplink):
        super().__init__()
        self.home, self._uplink = home, uplink
        self.store = self.enter_context(closing(Store(home)))

    def sending(self):
        sender = Sender(self.store.outbox, Identity(self.home), TRANSPORTS[self._uplink], lambda _: None, 1e6)
        return running(sender.run)

    def drain(self):
        eventually(lambda: not self.store.outbox.pending(1), 240)

    def deliver(self):
        with self.sending():
            self.drain()

    def database(self):
        return closing(sqlite3.connect(self.home / "agent.db"))

    def copy(self, home):
        shutil.copytree(self.home, home)
        return Device(home, self._uplink)


def new_device(hub, site, uplink):
    return Device(hub.new_member(site).folder.parent, uplink)


def standing(hub, site):
    """For each scan, the model's grade and the second read."""
    records = list(hub.gateway(site).results())
    found = {one.result.scan_id: (one.result.grade, one.read and one.read.label) for one in records}
    assert len(found) == len(records)
    return found


def test_a_backlog_of_50000_starves_neither_live_scans_nor_other_devices(hub, site):
    with ExitStack() as stack:
        behind, *others = (stack.enter_context(new_device(hub, site, way)) for way in ("mqtt", *TRANSPORTS))
        (item,) = batch_of(graded("", features=bytes(256))).items
        with behind.database() as db, db:
            for number in range(BACKLOG):
                item.result.scan_id = str(number)
                enqueue(db, item.result.scan_id, item)
        for device in (*others, behind):
            stack.enter_context(device.sending())
        eventually(lambda: behind.store.outbox.counts()["acknowledged"] > 1000, 240)
        for number, device in enumerate((*others, behind)):
            device.store.commit(graded(f"live-{number}"))
        delivered = behind.store.outbox.counts()["acknowledged"]
        for device in (*others, behind):
            device.drain()
    with Hub(hub.home) as state, state.database.reading() as connection:
        query = results.select().with_only_columns(results.c.scan_id).where(results.c.site == site)
        arrivals = connection.scalars(query.order_by(results.c.arrival)).all()
    assert sorted(arrivals) == sorted([*map(str, range(BACKLOG)), "live-0", "live-1", "live-2"])
    assert arrivals.index("live-2") < delivered + 3 * MOST_ITEMS < BACKLOG / 2
    assert max(arrivals.index("live-0"), arrivals.index("live-1")) < BACKLOG / 2


def test_a_hub_restored_from_an_old_backup_gets_its_missing_results_again(site, tmp_path):
    with ExitStack() as stack:
        hub = stack.enter_context(RunningHub(tmp_path / "hub"))
        early, gateway = stack.enter_context(new_device(hub, site, "mqtt")), hub.gateway(site)
        stack.enter_context(early.sending())
        early.store.commit(graded("before"))
        early.store.cases.add_read(read_of("before", "mild"))
        early.drain()
        with Hub(hub.home) as state:
            backup(state, tmp_path / "backup")

        late = stack.enter_context(new_device(hub, site, "grpc"))  # the backup does not know it
        stack.enter_context(late.sending())
        early.store.commit(graded("after", 2))
        early.store.cases.add_read(read_of("before", "severe"))
        late.store.commit(graded("elsewhere", 3))
        for device in (early, late):
            device.drain()
        expected = standing(hub, site)
        assert expected == {"before": (0, "severe"), "after": (2, None), "elsewhere": (3, None)}
        with closing(gateway.follow()) as changes:
            assert {next(changes).result.scan_id for _ in expected} == expected.keys()

        hub.stop()
        shutil.rmtree(hub.home)
        restore(tmp_path / "backup", hub.home)
        hub.start()
        eventually(lambda: standing(hub, site) == expected, 120)
        with closing(gateway.follow()) as changes:  # its old place is past all that the hub now has
            assert {next(changes).result.scan_id for _ in expected} == expected.keys()


def test_a_restored_home_overwrites_no_result_and_its_new_read_stands(hub, site, tmp_path):
    with new_device(hub, site, "grpc") as device:
        device.store.commit(graded("a"))
        device.store.cases.add_read(read_of("a", "mild"))
        restored = device.copy(tmp_path / "restored")  # with both still to send
        device.store.commit(graded("b", 3))
        for label in ("mild", "moderate"):
            device.store.cases.add_read(read_of("a", label))
        device.deliver()
    with restored:
        restored.store.commit(graded("b", 0))  # screened again, by another model
        restored.store.commit(graded("c", 1))
        restored.deliver()
        assert standing(hub, site) == {"a": (0, "moderate"), "b": (3, None), "c": (1, None)}
        restored.store.cases.add_read(read_of("a", "severe"))
        restored.deliver()
    assert standing(hub, site)["a"] == (0, "severe")


@pytest.mark.parametrize("uplink", TRANSPORTS)
def test_clones_that_run_at_once_both_deliver_everything(hub, site, tmp_path, uplink):
    with new_device(hub, site, uplink) as one:
        one.store.commit(graded("shared"))
        with one.copy(tmp_path / "clone") as two:
            for number in range(100):
                (one, two)[number % 2].store.commit(graded(str(number), number % 5))
            with one.sending(), two.sending():
                one.drain()
                two.drain()
    assert standing(hub, site) == {"shared": (0, None)} | {str(n): (n % 5, None) for n in range(100)}


@pytest.mark.parametrize("uplink", TRANSPORTS)
def test_malformed_items_block_nothing_before_or_behind_them(hub, site, uplink):
    with new_device(hub, site, uplink) as device:
        device.store.commit(graded("huge", patient_id="7" * MAX_BATCH_BYTES))
        device.store.commit(graded("refused", patient_id="7" * 300))
        for name in ("first", "garbled", "blank", "last"):
            device.store.commit(graded(name))
        with device.database() as db, db:
            damage = [(b"\xff\xff", "garbled"), (b"", "blank")]
            db.executemany("UPDATE outbox SET item = ? WHERE scan_id = ?", damage)
        with device.sending():
            eventually(lambda: not device.store.outbox.counts()["pending"], 120)
        assert device.store.outbox.counts() == {"pending": 0, "acknowledged": 2, "refused": 4}
    assert standing(hub, site).keys() == {"first", "last"}
