from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from cloud_trainer.hub.ingest import ingest
from cloud_trainer.hub.store import results, tables
from edge_agent.wire.results import result_from_proto
from edge_agent.wire.v1 import result_pb2
from edge_agent.wire.v1.gateway_pb2 import Filter
from tests.fleet import batch_of, graded, ungraded


def send(state, batch, site="north"):
    return ingest(state.database, site, "camera", batch)


def records(state, cursor="", site="north"):
    return results.page(state.database, [site], Filter(), cursor, 500).records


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


def test_features_are_kept(state):
    send(state, batch_of(graded("a", features=b"\x01\x02")))
    with state.database.reading() as connection:
        assert connection.scalar(sa.select(tables.results.c.features)) == b"\x01\x02"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda item: item.ClearField("result"),
        lambda item: item.ClearField("id"),
        lambda item: item.result.ClearField("finding"),
        lambda item: setattr(item.result, "outcome", result_pb2.OUTCOME_ROUTINE),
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
