from datetime import datetime, timezone

import numpy as np
import pytest
from scipy.stats import binomtest

from cloud_trainer.hub.estimates import over_time, rate
from cloud_trainer.hub.store.tables import results
from tests.cloud_trainer.reads import graded, store

SICK, WELL = "moderate", "no_retinopathy"


def referred(count, label, **fields):
    return [(graded(True, **fields), label) for _ in range(count)]


def routine(count, label, picked=True, **fields):
    drawn = {"picked_for_review": picked, "review_probability": 0.1}
    return [(graded(False, **drawn | fields), label) for _ in range(count)]


def estimate(state, cases):
    store(state, "north", cases)
    with state.database.reading() as connection:
        (found,) = over_time(connection, "north", "retina")
    return found


def usual():
    return (
        referred(30, SICK)
        + referred(10, WELL)
        + routine(1, SICK)
        + routine(9, WELL)
        + routine(90, None, False)
    )


def test_a_read_weighs_the_inverse_of_its_chance_of_review(state):
    found = estimate(state, usual())
    assert (found.sensitivity.value, found.specificity.value) == pytest.approx((0.75, 0.9))
    assert (found.scans, found.reads, found.referable_patients) == (140, 50, 31)


def test_reads_that_nobody_drew_or_that_give_no_class_are_counted_but_move_nothing(state):
    others = routine(20, SICK, False) + referred(5, "ungradable") + routine(2, "other_disease")
    found = estimate(state, usual() + others)
    assert (found.sensitivity.value, found.specificity.value) == pytest.approx((0.75, 0.9))
    assert found.left_out == 27


def test_graders_who_fall_behind_on_routine_scans_do_not_raise_the_sensitivity(state):
    found = estimate(state, usual() + routine(10, None) + routine(90, None, False))
    assert found.sensitivity.value == pytest.approx(30 / 50)


@pytest.mark.parametrize("unread", [routine(10, None), routine(10, None, False, review_probability=0.0)])
def test_reading_only_referrals_gives_no_estimate(state, unread):
    found = estimate(state, referred(30, SICK) + unread)
    assert (found.sensitivity, found.specificity) == (None, None)


def test_where_every_scan_is_read_each_stands_for_itself(state):
    found = estimate(state, referred(30, SICK) + routine(10, SICK, False) + routine(2, WELL))
    assert (found.sensitivity.value, found.left_out) == (0.75, 0)


def test_a_day_read_in_full_hides_no_backlog_of_another_day(state):
    store(state, "north", routine(40, WELL, False))
    with state.database.writing() as connection:
        connection.execute(results.update().values(received_at=datetime(2026, 1, 1, tzinfo=timezone.utc)))
    behind = routine(5, WELL) + routine(5, None) + routine(90, None, False)
    store(state, "north", referred(60, WELL) + behind)
    with state.database.reading() as connection:
        (found,) = over_time(connection, "north", "retina", monthly=False)
    assert found.specificity.value == pytest.approx(140 / 200)


def test_a_few_doubtful_scans_that_nobody_reads_give_no_estimate(state):
    doubtful = routine(6, None, review_probability=1.0)
    found = estimate(state, referred(15, SICK) + routine(12, WELL) + routine(108, None, False) + doubtful)
    assert found.sensitivity is None


def test_seeing_no_miss_in_a_tenth_of_the_routine_scans_leaves_doubt(state):
    found = estimate(state, referred(30, SICK) + routine(10, WELL) + routine(90, None, False))
    assert found.sensitivity.value == 1
    assert found.sensitivity.low < 0.6


def test_scans_with_no_patient_are_not_taken_for_many_patients(state):
    assert estimate(state, referred(30, SICK, patient_id=None)).patients == 1


def test_each_model_has_its_own_estimate_and_each_site(state):
    store(state, "north", routine(3, SICK) + referred(3, SICK, model="second"))
    store(state, "south", referred(3, SICK))
    with state.database.reading() as connection:
        found = over_time(connection, "north", "retina")
    assert [(one.model, one.sensitivity.value) for one in found] == [("first", 0), ("second", 1)]


@pytest.mark.parametrize("scans", [1, 4])
def test_the_interval_is_the_exact_one_for_the_patients_however_many_scans_each_has(scans):
    patients = np.arange(40).repeat(scans)
    found = rate(patients < 34, np.ones(len(patients)), patients.astype(str), (1, 1))
    assert (found.low, found.high) == pytest.approx(binomtest(34, 40).proportion_ci(), abs=0.015)
