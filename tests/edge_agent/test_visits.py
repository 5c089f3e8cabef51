from datetime import datetime, timezone

import pytest

from edge_agent import Subject
from edge_agent.reads import Case
from edge_agent.visits import Visit, visits
from tests.edge_agent.agents import open_desk
from tests.fleet import graded, read_of, ungraded

LEFT, RIGHT = Case(graded("l", eye="left")), Case(graded("r", eye="right"))
DARK = Case(ungraded("d", eye="right"))


@pytest.mark.parametrize(
    ("cases", "outcome"),
    [
        ((LEFT, RIGHT), "routine"),
        ((LEFT, DARK, RIGHT), "routine"),
        ((LEFT, LEFT, DARK), "retake"),
        ((LEFT, Case(graded("unknown eye"))), "retake"),
        ((DARK, Case(graded("a", 2))), "refer"),
        ((Case(graded("a", 2)), Case(graded("b", 4)), LEFT), "urgent"),
        ((LEFT, Case(RIGHT.result, read_of("r", "ungradable"))), "retake"),
        ((LEFT, Case(RIGHT.result, read_of("r", "other_disease"))), "refer"),
        ((LEFT, Case(DARK.result, read_of("d", "mild"))), "routine"),
        ((LEFT, Case(graded("a", 4, eye="right"), read_of("a", "mild"))), "routine"),
        ((Case(ungraded("a", task="ecg")),), "retake"),
        ((Case(ungraded("a", task="ecg")), Case(graded("b", task="ecg"))), "routine"),
    ],
)
def test_the_worst_finding_decides_and_only_a_complete_visit_is_routine(cases, outcome):
    assert Visit(cases).outcome == outcome


def test_an_incomplete_visit_has_a_grade_only_if_it_has_a_finding():
    found = [
        Visit(cases).to_json()["grade"] for cases in ((LEFT, DARK), (LEFT, RIGHT), (Case(graded("a", 3)),))
    ]
    assert found == [None, 0, 3]


def test_a_visit_is_one_patient_task_site_and_day():
    later = datetime(2026, 3, 2, tzinfo=timezone.utc)
    changes = [{}, {}, {"site": "b"}, {"task": "ecg"}, {"screened_at": later}, *[{"patient_id": None}] * 2]
    cases = [Case(graded(f"{n}", **{"patient_id": "1"} | change)) for n, change in enumerate(changes)]
    assert [len(visit.cases) for visit in visits(cases)] == [2, 1, 1, 1, 1, 1]


def test_an_unset_clock_pairs_no_eye_with_another_days(tmp_path, bundle_file, photo_files, monkeypatch):
    class Unset(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.fromtimestamp(10**5, zone)

    monkeypatch.setattr("edge_agent.visits.datetime", Unset)
    with open_desk(tmp_path, bundle_file) as desk:
        for photo, eye in zip(photo_files[::5], ("left", "right"), strict=False):
            result = desk.commit(desk.screen(photo, Subject(patient_id="7", eye=eye)))
            desk.store.cases.add_read(read_of(result.scan_id, "no_retinopathy"))
        found = list(desk.store.cases.visits(9).values())
    assert [(visit.day, visit.outcome) for visit in found] == [(None, "retake")] * 2
    assert "Set the clock" in found[0].reason
