"""Ingest, alone and fed by a real outbox, under whatever a network or a faulty device may do."""

import itertools
from contextlib import ExitStack, closing

import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from hypothesis import given, settings
from hypothesis import strategies as st

from cloud_trainer.hub.ingest import ingest
from cloud_trainer.hub.store import queries
from cloud_trainer.hub.store.database import Database, mark_restored
from cloud_trainer.hub.store.tables import amendments, results
from edge_agent.decision import RETINOPATHY
from edge_agent.reads import Correction, RunningModel, StatusReport
from edge_agent.store import Store
from edge_agent.wire.reads import case_from_proto
from edge_agent.wire.v1.gateway_pb2 import ListRequest
from edge_agent.wire.v1.uplink_pb2 import Batch
from tests.cloud_trainer.hub import servers
from tests.fleet import batch_of, graded, read_of, ungraded

SITES = (f"site-{number}" for number in itertools.count())
AWKWARD = {
    Field.CPPTYPE_STRING: ["", " ", "\0", "ecg", "😀" * 255, "x" * 256],
    Field.CPPTYPE_DOUBLE: [-1.0, 1e300, 1e-320, float("nan"), float("inf")],
    Field.CPPTYPE_FLOAT: [-1.0, 1e38, 1e-44, float("nan"), float("inf")],
    Field.CPPTYPE_INT32: [-(2**31), -1439, 1439, 2**31 - 1],
    Field.CPPTYPE_UINT32: [0, 5, 2**32 - 1],
    Field.CPPTYPE_INT64: [-(2**63), -62135596800, 253402300799, 2**63 - 1],  # with years 1 and 9999
    Field.CPPTYPE_UINT64: [0, 2**64 - 1],
    Field.CPPTYPE_ENUM: [0, 2, 99],
    Field.CPPTYPE_BOOL: [False, True],
}


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('ingest')}/hub.db")) as database:
        yield database


@pytest.fixture(scope="module")
def postgresql():
    with ExitStack() as stack:
        yield stack.enter_context(closing(Database(stack.enter_context(servers.postgresql())("hub"))))


def cases(database, site):
    with database.reading() as connection:
        records = queries.results_page(connection, [site], ListRequest()).records
    return sorted(map(case_from_proto, records), key=lambda case: case.result.scan_id)


def spoilings(message, path=()):
    """Each field, with each awkward value of its type."""
    for field in message.DESCRIPTOR.fields:
        if field.is_repeated:
            continue
        if not field.message_type:
            values = [b"\0", bytes(600)] if field.type == Field.TYPE_BYTES else AWKWARD[field.cpp_type]
            yield from ((path, field.name, value) for value in values)
        elif path or message.HasField(field.name):
            yield from spoilings(getattr(message, field.name), (*path, field.name))


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
def test_whatever_a_field_holds_its_item_is_answered_and_the_rest_are_kept(request, engine):
    database, tried = request.getfixturevalue(engine), 0
    moved = Correction(scan_id="a", patient_id="2", accession=None, eye="left", author="x")
    models = {"retina": RunningModel(model="m", runtime="r", release=1)}
    status = StatusReport(software_version="1", pending=0, refused=0, models=models)
    sound = batch_of(graded("a", 2, patient_id="1"), read_of("a", "mild"), moved, status, graded("other"))
    for index, item in enumerate(sound.items[:-1]):
        for path, name, value in spoilings(item):
            batch, site, tried = Batch(items=sound.items), next(SITES), tried + 1
            message = batch.items[index]
            for step in path:
                message = getattr(message, step)
            setattr(message, name, value)
            receipt = ingest(database, site, "camera", batch)
            answered = [*receipt.acknowledged, *(refusal.id for refusal in receipt.refused)]
            assert sorted(answered) == sorted(one.id for one in batch.items), (path, name)
            assert "other" in [case.result.scan_id for case in cases(database, site)], (path, name)
    assert tried > 200


SCANS = st.sampled_from("abc")
STEPS = st.one_of(
    st.tuples(st.just("screen"), SCANS, st.sampled_from([None, 0, 3])),
    st.tuples(st.just("read"), SCANS, st.sampled_from(RETINOPATHY.names)),
    st.tuples(st.just("correct"), SCANS, st.sampled_from("123")),
    st.tuples(st.just("send"), st.integers(1, 4), st.none()),
    st.tuples(st.sampled_from(["arrive", "arrive", "hear"]), st.integers(0, 9), st.none()),
    st.tuples(st.just("restore"), st.none(), st.none()),
)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(STEPS, min_size=15, max_size=40))
def test_the_hub_ends_as_the_device_is_whatever_is_lost_repeated_late_or_restored(
    sqlite, tmp_path_factory, steps
):
    """A batch or a receipt stays on the network for ever, and arrives any number of times, or never."""
    site, batches, receipts = next(SITES), [], []
    with closing(Store(tmp_path_factory.mktemp("home"))) as store:
        for step, which, value in steps:
            if step == "screen":
                store.commit(ungraded(which) if value is None else graded(which, value))
            elif step == "read" and store.cases.find(which):
                store.cases.add_read(read_of(which, value))
            elif step == "correct" and store.cases.find(which):
                store.cases.correct(
                    Correction(scan_id=which, patient_id=value, accession=None, eye=None, author="x")
                )
            elif step == "send":
                batches.append(Batch(items=store.outbox.pending(which)))
            elif step == "arrive" and batches:
                receipts.append(ingest(sqlite, site, "camera", batches[-1 - which % len(batches)]))
            elif step == "hear" and receipts:
                store.outbox.settle(receipts[-1 - which % len(receipts)])
            elif step == "restore":
                with sqlite.writing() as connection:
                    for table in (results, amendments):
                        connection.execute(table.delete())
                    mark_restored(connection)
        store.outbox.settle(ingest(sqlite, site, "camera", Batch()))
        while items := store.outbox.pending(3):
            store.outbox.settle(ingest(sqlite, site, "camera", Batch(items=items)))
        for batch in batches:
            ingest(sqlite, site, "camera", batch)

        def told(case):
            return case.result.scan_id, case.result.grade, case.result.patient_id, case.read, case.outcome

        assert list(map(told, cases(sqlite, site))) == sorted(map(told, store.cases))
