from contextlib import closing
from datetime import datetime, timezone

import pytest

from edge_agent.reads import Correction, SecondRead
from edge_agent.store import Store
from edge_agent.wire.v1.uplink_pb2 import Receipt
from tests.fleet import graded, ungraded


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store


def read(store, scan_id, label):
    store.cases.add_read(SecondRead(scan_id=scan_id, task="retina", label=label, reader="grader"))


def move(store, scan_id, patient_id, eye=None):
    store.cases.correct(
        Correction(scan_id=scan_id, patient_id=patient_id, accession=None, eye=eye, author="x")
    )


def waiting(store, which):
    return [case.result.scan_id for case in store.cases.waiting(which, 99)]


def test_reads_and_corrections_are_queued_with_the_items_that_they_supersede(store):
    store.commit(graded("a", picked_for_review=True))
    assert waiting(store, "awaits_review") == waiting(store, "unassigned") == ["a"]
    read(store, "a", "ungradable")
    move(store, "a", "7")
    read(store, "a", "other_disease")
    _, first, moved, second = store.outbox.pending(9)
    assert (first.supersedes, moved.supersedes, second.supersedes) == ([], [], [first.id])
    assert (store.cases.find("a").outcome, store.cases.find("a").result.patient_id) == ("refer", "7")
    assert waiting(store, "awaits_review") == waiting(store, "unassigned") == []


def test_a_graded_result_keeps_what_people_said_of_the_ungraded_one(store):
    store.commit(ungraded("a"))
    move(store, "a", "7")
    read(store, "a", "severe")
    store.commit(graded("a"))
    case = store.cases.find("a")
    assert (case.result.status, case.result.patient_id, case.grade) == ("ok", "7", 3)


def test_an_alert_stays_until_acknowledged_and_returns_for_another_patient(store):
    store.commit(graded("a", 4, patient_id="7"))
    store.commit(graded("b", 4, patient_id="7"))
    store.cases.acknowledge(["a"], "operator")
    read(store, "a", "proliferative")
    assert waiting(store, "alert") == ["b"]
    move(store, "a", "8")
    read(store, "b", "mild")
    assert waiting(store, "alert") == ["a"]


def test_visits_span_enrolment_split_by_day_and_follow_corrections(store):
    store.commit(graded("a", patient_id="p7", eye="left"))
    store.commit(graded("b", patient_id="p8", eye="right", site="north"))
    store.commit(graded("c", patient_id="p7", screened_at=datetime(2026, 3, 2, tzinfo=timezone.utc)))
    assert [visit.outcome for visit in store.cases.visits(9).values()] == ["retake"] * 3
    move(store, "b", "p7", "right")
    [(position, latest)] = store.cases.visits(1, patient_id="P7").items()
    [earlier] = store.cases.visits(9, position).values()
    assert (latest.outcome, earlier.outcome, len(earlier.cases)) == ("retake", "routine", 2)


def test_photos_that_nobody_waits_on_go_first_and_the_rest_never(store):
    for name in ("read", "old", "new"):
        store.commit(graded(name, patient_id="7"), content=bytes(100))
    read(store, "read", "mild")
    store.commit(graded("review", patient_id="7", picked_for_review=True), content=bytes(100))
    store.commit(graded("urgent", 4, patient_id="7"), content=bytes(100))
    store.commit(graded("nobody"), content=bytes(100))

    def kept():
        return {result.scan_id for result in store.results() if store.photos.read(result.scan_id)}

    assert store.photos.trim(500) is None
    assert kept() == {"read", "new", "review", "urgent", "nobody"}
    assert "review list" in store.photos.trim(0)
    assert kept() == {"review", "urgent", "nobody"}


def test_an_old_result_is_dropped_only_once_delivered_and_seen_to(store, tmp_path):
    store.commit(graded("done", patient_id="7"), content=b"photo")
    store.commit(graded("review", patient_id="7", picked_for_review=True))
    store.commit(graded("report", patient_id="7"), evidence={"PatientID": "7"})
    store.commit(graded("amended", patient_id="7"))
    store.outbox.settle(Receipt(epoch="one", acknowledged=[item.id for item in store.outbox.pending(9)]))
    read(store, "amended", "mild")
    store.commit(graded("unsent", patient_id="7"))
    store.commit(graded("last", patient_id="7"))
    store.drop_results(keep=1)
    assert [result.scan_id for result in store.results()] == ["review", "report", "amended", "unsent", "last"]
    assert list((tmp_path / "photos").iterdir()) == []
