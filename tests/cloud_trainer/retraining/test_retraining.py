import json
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial

import numpy as np
import pytest

from cloud_trainer.hub import releases
from cloud_trainer.hub.store.tables import embeddings, members, results
from cloud_trainer.retraining import proposal, rounds
from cloud_trainer.retraining.job import Job
from cloud_trainer.retraining.reads import gather
from cloud_trainer.retraining.tries import Try
from edge_agent.decision import CLASSES
from edge_agent.errors import DiascreenError
from tests.commands import command, rows

DIM = -2.0
"""A camera on which the first head misses most disease."""


def enrol(hub, *names):
    enrolled = {"role": "device", "certificate": b"enrolled", "invited_at": datetime.now(timezone.utc)}
    with hub.database.writing() as connection:
        connection.execute(members.insert(), [{"name": n, "sites": ["north"], **enrolled} for n in names])


@pytest.mark.parametrize("world", CLASSES, indirect=True)
def test_a_site_that_misses_disease_gets_a_head_that_finds_it(world):
    world.read(world.patients(120, DIM))
    assert world.figures(DIM)["sensitivity"] < 0.5
    assert world.retrain().outcome == "released"
    after = world.figures(DIM)
    assert after["sensitivity"] > 0.85 and after["specificity"] > 0.75
    assert world.running("south").id == world.first.id


def test_a_release_records_its_origin_and_the_same_reads_never_judge_again(world):
    world.read(world.patients(120, DIM))
    world.retrain(seed=7)
    record = releases.live(world.hub, "retina", "north").provenance
    assert (record["parent"], record["seed"], record["data"]["reads"]) == (world.first.id, 7, 120)
    assert record["figures"]["challenger"]["sensitivity"] > record["figures"]["current"]["sensitivity"]
    assert "P2-" not in json.dumps(record)

    returning = replace(world.patients(120, DIM), patients=np.array([f"P2-{n}" for n in range(120)]))
    world.read(returning)
    assert "0 new referable patients" in world.retrain().reason


def test_shuffled_reads_release_nothing_and_each_try_is_stricter(world):
    levels = []
    for _ in range(2):
        samples = world.patients(100, DIM)
        world.read(replace(samples, labels=np.random.default_rng(0).permutation(samples.labels)))
        outcome = world.retrain()
        assert outcome.outcome == "unchanged" and "chance" in outcome.reason
        levels.append(outcome.record["figures"]["level"])
        assert "since the last try" in world.retrain(seed=1).reason
    assert levels == pytest.approx([0.05 / 2, 0.05 / 6])


def test_a_head_that_refers_fewer_waits_for_a_person(world):
    world.read(world.patients(200, 2.0))
    outcome = world.retrain()
    assert (outcome.outcome, world.running().id) == ("held", world.first.id)
    assert f"Release {outcome.release} waits" in world.retrain().reason
    releases.approve(world.hub, outcome.release, "a person")
    assert world.figures(2.0)["specificity"] > 0.75


def test_the_head_that_goes_out_is_held_even_if_the_folds_referred_no_fewer(world, monkeypatch):
    judge = proposal.judge
    monkeypatch.setattr(proposal, "judge", lambda *given: replace(judge(*given), refers_fewer=False))
    world.read(world.patients(120, 2.0))
    assert world.retrain().outcome == "held"


def test_a_candidate_is_not_judged_by_the_few_scans_that_it_graded(world):
    world.read(world.patients(120, DIM))
    job = Job(world.hub, "retina", ("north",))
    reads = gather(job, world.first)
    attempt, few = Try.next(job, "retrain", world.first.id, reads), reads[np.arange(120) < 25]
    (outcome,) = proposal.propose(job, attempt, world.first, few, few.drawn, world.first, few.samples)
    assert outcome.outcome == "unchanged" and "too few" in outcome.reason


def test_sites_with_too_few_reads_each_learn_as_a_group(world):
    for site in ("north", "south", "east"):
        world.read(world.patients(28, DIM), site)
    assert "15 are needed" in world.retrain().reason
    assert [o.outcome for o in world.retrain("north", "south", "east")] == ["released"] * 3
    assert world.running("north").id == world.running("south").id != world.first.id


def test_later_reads_that_favour_the_previous_model_roll_a_release_back(world):
    world.read(world.patients(120, DIM))
    world.retrain()
    world.read(world.patients(150, 0.7))
    outcome = world.retrain()
    assert (outcome.outcome, world.running().id) == ("rolled-back", world.first.id)


def test_a_patient_who_tuned_a_groups_head_is_not_new_at_its_other_site(world):
    world.read(world.patients(60, DIM), "north")
    world.read(southerners := world.patients(60, DIM), "south")
    assert [outcome.outcome for outcome in world.retrain("north", "south")] == ["released"] * 2
    world.read(southerners, "north")
    world.read(world.patients(5, DIM), "north")
    reads = gather(Job(world.hub, "retina", ("north",)), world.running())
    assert reads.new_to(world.running()).sum() == 5


def test_the_reads_behind_a_release_that_was_taken_back_do_not_release_it_again(world):
    world.read(world.patients(120, DIM))
    number = world.retrain().release
    releases.rollback(world.hub, "retina", "north", "The old camera is back.")
    world.read(world.patients(10))
    assert f"release {number}, which was rolled back" in world.retrain().reason
    world.read(world.patients(60))
    outcome = world.retrain()
    assert (outcome.outcome, outcome.record["figures"]["patients"]) == ("unchanged", 70)


def test_later_reads_that_bear_a_release_out_leave_it(world):
    world.read(world.patients(120, DIM))
    world.retrain()
    world.read(world.patients(60, DIM))
    assert world.retrain().outcome == "unchanged"


def test_a_release_goes_to_canaries_and_is_not_built_on_meanwhile(world):
    enrol(world.hub, "one", "two")
    world.read(world.patients(120, DIM))
    number = world.retrain().release
    assert releases.history(world.hub)[-1].state == "canary"
    assert world.retrain().reason == f"Release {number} is still on canaries."


def test_each_kind_of_read_is_weighed_or_left_out_and_counted(world):
    world.read(world.patients(4), review_probability=0.25)
    world.read(world.patients(1), review_probability=0.0, picked_for_review=False, model="other")
    world.read(world.patients(2), labels=["ungradable", "other_disease"])
    world.read(world.patients(3), patient_id=None)
    world.read(world.patients(5), backbone_id="another")
    world.read(world.patients(1), features=bytes(6))
    job = Job(world.hub, "retina", ("north",))
    reads = gather(job, world.first)
    assert reads.samples.weights.tolist() == [4, 4, 4, 4, 1]
    assert reads.drawn.tolist() == [True] * 4 + [False]
    assert reads.left_out == {
        "ungradable or other disease": 2,
        "no patient ID": 3,
        "no features under this backbone": 6,
    }
    assert len(gather(replace(job, one_per_patient=True), world.first).rows) == 8
    assert not gather(replace(job, since=datetime.now(timezone.utc)), world.first).rows


def test_reads_carry_over_to_a_backbone_once_they_are_embedded_under_it(world):
    world.read(world.patients(2), backbone_id="older")
    again = {"backbone_id": world.first.backbone_id, "features": np.ones(4, "<f2").tobytes()}
    with world.hub.database.writing() as connection:
        scan = connection.execute(results.select()).first()
        connection.execute(embeddings.insert().values(site="north", scan_id=scan.scan_id, **again))
    assert gather(Job(world.hub, "retina", ("north",)), world.first).samples.features.tolist() == [[1] * 4]


def test_the_command_reports_each_site_and_refuses_a_misspelt_one(world):
    enrol(world.hub, "one")
    world.read(world.patients(120, DIM))
    world.read(world.patients(5), "south")
    retrain = ("cloud-trainer", "retrain", "--home", world.hub.home)
    found = rows(command(*retrain, "--json"))
    assert [(row["site"], row["outcome"]) for row in found] == [("north", "released"), ("south", "unchanged")]
    assert "spelling" in command(*retrain, "--group", "north,nroth", code=1).stderr


def test_any_fault_at_one_site_stops_no_other_and_names_no_patient(world, monkeypatch, caplog):
    for site in ("north", "south"):
        world.read(world.patients(5), site)

    def faulty(job, retrain=rounds.retrain):
        if job.sites == ("north",):
            raise ValueError(gather(job, world.first).samples.patients)
        return retrain(job)

    monkeypatch.setattr(rounds, "retrain", faulty)
    north, south = rounds.one_round(world.hub, None, [], [], partial(Job, world.hub))
    assert (north.outcome, south.outcome) == ("failed", "unchanged")
    assert "in faulty" in caplog.text and "P2-" not in north.reason + caplog.text


def test_a_schedule_outlives_an_outage():
    answers = iter([["first"], DiascreenError("The database is away."), ["third"]])

    def work():
        if isinstance(answer := next(answers), Exception):
            raise answer
        return iter(answer)

    schedule = rounds.repeat(1e-9, work)
    assert [next(schedule), next(schedule)] == ["first", "third"]


def test_two_retrainings_do_not_overlap(hub):
    with rounds.alone(hub, "heads"), pytest.raises(DiascreenError, match="Another"):
        list(rounds.one_round(hub, None, [], [], Job))
