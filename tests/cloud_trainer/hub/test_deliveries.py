import asyncio
from contextlib import suppress

import grpc
import pytest
import sqlalchemy as sa

from cloud_trainer.hub import allowances, deliveries
from cloud_trainer.hub.allowances import BURST, REQUESTS_A_SECOND, Allowances, Busy
from cloud_trainer.hub.certificates import MEMBER_LIFE, Member, new_key
from cloud_trainer.hub.deliveries import Deliveries
from cloud_trainer.hub.members import Lapsed, in_good_standing, revoke
from cloud_trainer.hub.store.tables import results
from edge_agent.uplink.window import LEAST_ITEMS
from edge_agent.wire.v1.uplink_pb2 import Batch, Receipt
from edge_agent.wire.v1.uplink_pb2_grpc import UplinkStub
from tests import fleet
from tests.fleet import RunningHub, batch_of, eventually, graded


def device(state, name, site="north"):
    member = Member(state.keys.authority.certify(new_key().public_key(), name, "device", [site], MEMBER_LIFE))
    assert in_good_standing(state.database, member)
    return member


def all_at_once(state, *sent, meanwhile=lambda: None):
    """Each (sender, batch)'s receipt or error. All are waiting before the first is committed."""

    async def scenario():
        queue = Deliveries(state)
        answers = asyncio.gather(*(queue.deliver(*one) for one in sent), return_exceptions=True)
        await asyncio.sleep(0)
        meanwhile()
        writer = asyncio.create_task(queue.run())
        try:
            return await asyncio.wait_for(answers, 120)
        finally:
            writer.cancel()

    return asyncio.run(scenario())


def stored(state, *names):
    with state.database.reading() as connection:
        return connection.execute(sa.select(results.c[names]).order_by(results.c.position)).all()


def test_devices_share_a_commit_and_each_site_keeps_its_own_first_result(state):
    sent = [
        (device(state, name, site), batch_of(graded("a", grade)))
        for name, site, grade in [("one", "north", 0), ("two", "north", 4), ("three", "south", 2)]
    ]
    receipts = all_at_once(state, *sent)
    assert [receipt.acknowledged for receipt in receipts] == [[batch.items[0].id] for _, batch in sent]
    assert stored(state, "site", "device", "outcome") == [
        ("north", "one", "routine"),
        ("south", "three", "refer"),
    ]
    assert len(set(stored(state, "changed_at"))) == 1


def test_a_backlog_delays_only_the_device_that_has_it(state, monkeypatch):
    monkeypatch.setattr(deliveries, "GROUP_ITEMS", 1)
    behind, live = device(state, "behind"), device(state, "live")
    backlog = [(behind, batch_of(graded(f"{number}"))) for number in range(5)]
    all_at_once(state, *backlog, (live, batch_of(graded("live"))))
    assert [row.scan_id for row in stored(state, "scan_id")] == ["0", "live", "1", "2", "3", "4"]


def test_a_batch_that_fails_the_commit_takes_no_other_with_it(state):
    with state.database.writing() as connection:
        connection.exec_driver_sql(
            "CREATE TRIGGER spoilt BEFORE INSERT ON results WHEN NEW.scan_id = 'b' "
            "BEGIN SELECT RAISE(FAIL, 'spoilt'); END"
        )
    answers = all_at_once(state, *((device(state, name), batch_of(graded(name))) for name in "abc"))
    assert [type(answer) for answer in answers] == [Receipt, sa.exc.IntegrityError, Receipt]
    assert stored(state, "scan_id") == [("a",), ("c",)]


def test_a_device_that_is_revoked_while_its_batch_waits_stores_nothing(state):
    revoked, _ = device(state, "revoked"), device(state, "current")
    senders = revoked, "revoked", "unknown", "current"
    sent = [(sender, batch_of(graded(f"{number}"))) for number, sender in enumerate(senders)]
    answers = all_at_once(state, *sent, meanwhile=lambda: revoke(state.database, "revoked"))
    assert [type(answer) for answer in answers] == [Lapsed, Lapsed, Lapsed, Receipt]
    assert stored(state, "scan_id") == [("3",)]


@pytest.mark.parametrize("limit", ["MAX_WAITING_BYTES", "MAX_ALL_WAITING_BYTES"])
def test_a_full_queue_turns_away_only_a_device_that_has_batches_in_it(state, monkeypatch, limit):
    monkeypatch.setattr(deliveries, limit, 0)
    flooding, other = device(state, "flooding"), device(state, "other")
    answers = all_at_once(state, (flooding, Batch()), (flooding, Batch()), (other, Batch()))
    assert [type(answer) for answer in answers] == [Receipt, Busy, Receipt]


def test_an_allowance_covers_a_long_backlog_then_refills_at_its_rate(caplog):
    now = 0.0
    allowed = Allowances(lambda: now)

    def granted(name):
        count = 0
        with suppress(Busy):
            while count <= BURST:
                allowed.spend(name)
                count += 1
        return count

    assert granted("one") == granted("another") == BURST > 50_000 / LEAST_ITEMS
    now += 1
    assert granted("one") == REQUESTS_A_SECOND
    assert len(caplog.records) == 2
    now += 10**6
    assert granted("one") == BURST


def test_over_mqtt_a_batch_past_the_allowance_gets_no_receipt(state, monkeypatch):
    monkeypatch.setattr(allowances, "BURST", 0)
    payload = batch_of(graded("a")).SerializeToString()
    assert asyncio.run(Deliveries(state).answer(device(state, "one"), payload)) is None


def test_a_device_that_is_told_to_wait_gets_through_later(tmp_path, monkeypatch):
    meagre = "from cloud_trainer.hub import allowances as a; a.BURST, a.REQUESTS_A_SECOND = 2, 1"
    monkeypatch.setattr(fleet, "HUB_PROGRAM", meagre + fleet.HUB_PROGRAM)
    with RunningHub(tmp_path / "hub") as hub, hub.new_member("north").channel() as link:
        batches = [batch_of(graded(f"{number}")) for number in range(50)]
        calls = [UplinkStub(link).Deliver.future(batch, timeout=60) for batch in batches]
        codes = [call.code() for call in calls]
        assert set(codes) == {grpc.StatusCode.OK, grpc.StatusCode.RESOURCE_EXHAUSTED}
        assert len(hub.results("north")) == codes.count(grpc.StatusCode.OK)
        again = batches[codes.index(grpc.StatusCode.RESOURCE_EXHAUSTED)]
        eventually(lambda: UplinkStub(link).Deliver.future(again, timeout=60).code() == grpc.StatusCode.OK)
