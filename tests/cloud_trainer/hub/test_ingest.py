import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from cloud_trainer.hub.ingest import ingest
from cloud_trainer.hub.store import queries
from edge_agent.reads import Correction
from edge_agent.wire.results import result_from_proto
from edge_agent.wire.v1 import result_pb2
from edge_agent.wire.v1.gateway_pb2 import ListRequest
from edge_agent.wire.v1.uplink_pb2 import Batch
from tests.fleet import batch_of, graded, read_of, ungraded


def send(state, batch, site="north"):
    return ingest(state.database, site, "camera", batch)


def records(state, cursor="", site="north"):
    with state.database.reading() as connection:
        return queries.results_page(connection, [site], ListRequest(cursor=cursor)).records


def stored(state, **query):
    found = (result_from_proto(record.result) for record in records(state, **query))
    return [(result.scan_id, result.grade) for result in found]


@pytest.mark.parametrize("one_batch", [True, False])
def test_the_first_graded_result_stands(state, one_batch):
    sequence = [ungraded("a"), ungraded("a"), graded("a", 3), graded("a", 0), ungraded("a")]
    for batch in [batch_of(*sequence)] if one_batch else map(batch_of, sequence):
        assert len(send(state, batch).acknowledged) == len(batch.items)
    assert stored(state) == [("a", 3)]


def test_a_superseding_result_reaches_a_reader_who_has_passed_the_first(state):
    send(state, batch_of(ungraded("a"), graded("b")))
    cursor = records(state)[-1].cursor
    send(state, batch_of(graded("a", 4), graded("b", 2)))
    assert stored(state, cursor=cursor) == [("a", 4)]


def test_each_site_has_its_own_result_for_a_scan(state):
    send(state, batch_of(graded("a", 1)))
    send(state, batch_of(graded("a", 2)), site="south")
    assert (stored(state), stored(state, site="south")) == ([("a", 1)], [("a", 2)])


def test_one_query_gets_what_tuning_needs(state):
    result = graded("a", features=b"\x01\x02", backbone_id="b1", review_probability=0.1)
    send(state, batch_of(result, graded("unread"), read_of("a", "mild"), read_of("a", "severe")))
    query = (
        "SELECT features, backbone_id, review_probability, read_label FROM results"
        " WHERE site = 'north' AND task = 'retina' AND read_label IS NOT NULL"
    )
    with state.database.reading() as connection:
        assert connection.exec_driver_sql(query).all() == [(b"\x01\x02", "b1", 0.1, "severe")]


def test_a_devices_last_word_stands_in_whatever_order_its_items_arrive(state):
    def correction(patient):
        return Correction(scan_id="a", patient_id=patient, accession=None, eye="left", author="x")

    items = batch_of(
        graded("a", patient_id="typo"),
        read_of("a", "mild"),
        read_of("a", "severe"),
        correction("wrong"),
        correction("right"),
    ).items
    for later in (2, 4):
        items[later].supersedes.append(items[later - 1].id)
    for number, order in enumerate(itertools.permutations(items)):
        site = f"site-{number}"
        for part in (order[:2], order[2:], order[::-1]):
            assert not send(state, Batch(items=part), site).refused
        (record,) = records(state, site=site)
        assert (record.read.label, record.result.patient_id) == ("severe", "right")
        assert record.outcome == result_pb2.OUTCOME_REFER


def test_a_read_outlasts_the_ungraded_result_that_it_was_of(state):
    send(state, batch_of(ungraded("a"), read_of("a", "proliferative")))
    send(state, batch_of(graded("a", 0)))
    assert [record.outcome for record in records(state)] == [result_pb2.OUTCOME_URGENT]


def test_a_read_of_another_task_or_class_never_stands(state):
    batch = batch_of(read_of("a", "normal", task="ecg"), graded("a", 3), read_of("a", "normal", task="ecg"))
    batch.items.add(id="x", read={"scan_id": "a", "task": "retina", "label": "fine", "reader": "x"})
    assert {refusal.id for refusal in send(state, batch).refused} == {"x", batch.items[2].id}
    assert [record.outcome for record in records(state)] == [result_pb2.OUTCOME_REFER]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda item: item.ClearField("result"),
        lambda item: item.ClearField("id"),
        lambda item: item.result.ClearField("finding"),
        lambda item: setattr(item.result, "outcome", result_pb2.OUTCOME_ROUTINE),
        lambda item: setattr(item.result, "utc_offset_minutes", 10**6),
        lambda item: setattr(item.result.screened_at, "seconds", 2**60),
    ],
)
def test_a_bad_item_is_refused_and_its_neighbours_are_kept(state, spoil):
    batch = batch_of(graded("a"), graded("b", 3), graded("c"))
    spoil(batch.items[1])
    receipt = send(state, batch)
    assert [(refusal.id, bool(refusal.reason)) for refusal in receipt.refused] == [(batch.items[1].id, True)]
    assert receipt.acknowledged == [batch.items[0].id, batch.items[2].id]
    assert stored(state) == [("a", 0), ("c", 0)]


def test_a_failed_commit_answers_nothing_and_quotes_no_patient(state):
    with state.database.writing() as connection:
        connection.exec_driver_sql(
            "CREATE TRIGGER full BEFORE INSERT ON results WHEN NEW.scan_id = 'a' "
            "BEGIN SELECT RAISE(FAIL, 'disk full'); END"
        )
    with pytest.raises(sa.exc.SQLAlchemyError, match="disk full") as failure:
        send(state, batch_of(graded("b"), graded("a", patient_id="MRN-4711")))
    assert "MRN-4711" not in str(failure.value)
    assert stored(state) == []


def test_a_reader_misses_nothing_while_writers_overlap(state):
    seen, cursor = [], ""
    with ThreadPoolExecutor(4) as pool:
        sent = [pool.submit(send, state, batch_of(graded(f"{n % 30}"))) for n in range(60)]
        finished = False
        while not finished:
            finished = all(future.done() for future in sent)
            for record in records(state, cursor):
                seen.append(int(record.result.scan_id))
                cursor = record.cursor
    assert all(future.result().acknowledged for future in sent)
    assert sorted(seen) == list(range(30))
