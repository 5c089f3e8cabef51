"""Canaries, approval and rollback, as each device is offered them."""

import random
from datetime import datetime, timezone

import pytest

from cloud_trainer.hub import releases
from cloud_trainer.hub.ingest import ingest
from cloud_trainer.hub.releases import trials
from cloud_trainer.hub.store.tables import members
from edge_agent.bundle import HEAD, archive
from edge_agent.bundle.signature import Release
from edge_agent.errors import DiascreenError
from edge_agent.wire.v1.releases_pb2 import Trial
from tests.fleet import batch_of, graded, inert_bundle

DEVICES = {f"{site}-{n}": site for site in ("north", "south") for n in range(4)}


@pytest.fixture(autouse=True)
def fleet(state, tmp_path, monkeypatch):
    inert_bundle(b"starter").write(tmp_path / "starters/retina.bundle")
    monkeypatch.setattr(archive, "STARTERS", tmp_path / "starters")
    enrolled = {"role": "device", "certificate": b"enrolled", "invited_at": datetime.now(timezone.utc)}
    with state.database.writing() as connection:
        connection.execute(
            members.insert(), [{"name": n, "sites": [s], **enrolled} for n, s in DEVICES.items()]
        )


def publish(state, head, site=None, **options):
    return releases.publish(state, inert_bundle(head.encode()), site, **options).number


def offered(state, device):
    key, site = state.keys.release_key.public_key(), DEVICES[device]
    found = (Release.verify(signed, key, site) for signed in releases.current(state, site, device).releases)
    return {release.site: release for release in found}


def heads(state, site):
    """What each of the site's devices is told to run, sorted."""

    def head(lines):
        chosen = next((lines[key] for key in (site, None) if key in lines and lines[key].parts), None)
        return state.parts.read(chosen.parts[HEAD].digest).decode() if chosen else "starter"

    return sorted(head(offered(state, device)) for device in DEVICES if DEVICES[device] == site)


def runs(state):
    """What north and south run, by the hub's account and by their devices' offers."""
    said = tuple(releases.running(state, "retina", site).parts[HEAD].decode() for site in ("north", "south"))
    assert [heads(state, "north"), heads(state, "south")] == [[head] * 4 for head in said]
    return said


def roll_back(state, site=None):
    foreseen = releases.fallback(state, "retina", site)
    releases.rollback(state, "retina", site, "It is worse.")
    assert releases.running(state, "retina", site).id == foreseen.id
    return runs(state)


def states(state):
    return [entry.state for entry in releases.history(state)]


def test_a_canary_share_gets_a_release_until_it_is_promoted(state):
    publish(state, "old")
    number = publish(state, "new", "north", canary=0.25)
    assert heads(state, "north") == ["new", "old", "old", "old"]
    assert releases.live(state, "retina", "north").number == 1
    releases.promote(state, number)
    assert runs(state) == ("new", "old")


def test_the_fleets_canaries_are_at_sites_that_follow_the_fleet(state):
    publish(state, "own", "north")
    publish(state, "new", canary=0.5)
    assert heads(state, "south") == ["new", "new", "starter", "starter"]
    assert roll_back(state) == ("own", "starter")


def test_a_held_release_reaches_nobody_until_a_person_approves(state):
    provenance = {"seed": 7, "figures": {"auc": float("nan")}}
    number = publish(state, "new", "north", hold="It refers fewer patients.", provenance=provenance)
    head = Release.of(releases.bundle_of(state, number), 1).parts[HEAD].digest
    assert runs(state) == ("starter", "starter")
    assert not releases.is_released_to(state, "north", head)
    releases.approve(state, number, "the clinical lead")
    assert runs(state) == ("new", "starter")
    (entry,) = releases.history(state, "retina", "north")
    assert (entry.approved_by, entry.provenance) == (
        "the clinical lead",
        {"seed": 7, "figures": {"auc": None}},
    )


@pytest.mark.parametrize("audience", [None, "north"])
def test_a_candidate_cannot_be_approved_once_the_model_that_it_beat_is_gone(state, audience):
    number = publish(state, "candidate", "north", hold="It refers fewer patients.")
    publish(state, "other", audience)
    with pytest.raises(DiascreenError, match="superseded"):
        releases.approve(state, number, "the clinical lead")


def test_each_rollback_goes_one_step_further_back(state):
    for head, site in (("fleet 1", None), ("fleet 2", None), ("own 1", "north"), ("own 2", "north")):
        publish(state, head, site)
    assert [roll_back(state, "north")[0] for _ in range(4)] == ["own 1", "fleet 2", "fleet 1", "starter"]
    with pytest.raises(DiascreenError, match="no earlier model"):
        releases.rollback(state, "retina", "north", "Again.")
    assert runs(state) == ("starter", "fleet 2")


def test_a_site_keeps_its_own_release_through_the_fleets_and_then_follows_again(state):
    publish(state, "fleet 1")
    publish(state, "own", "north")
    publish(state, "fleet 2")
    assert runs(state) == ("own", "fleet 2")
    assert roll_back(state) == ("own", "fleet 1")
    assert roll_back(state, "north") == ("fleet 1", "fleet 1")
    publish(state, "fleet 3")
    assert runs(state) == ("fleet 3", "fleet 3")
    assert states(state) == ["superseded", "rolled-back", "rolled-back", "superseded", "live", "live"]


def test_a_site_that_steps_back_from_the_fleet_rejoins_it_at_its_next_release(state):
    publish(state, "fleet 1")
    assert roll_back(state, "north") == ("starter", "fleet 1")
    publish(state, "failing", canary=0.1)
    assert roll_back(state) == ("starter", "fleet 1")
    publish(state, "fleet 2")
    assert runs(state) == ("fleet 2", "fleet 2")


def report(state, device, number, failure=None):
    trials.record(state, DEVICES[device], device, Trial(release=number, failure=failure))


def test_canaries_promote_a_release_by_grading_enough_scans(state):
    publish(state, "new", canary=0.1)
    (entry,) = releases.history(state)
    (canary,) = entry.canaries
    scans = [graded(str(n), model=entry.model) for n in range(state.settings.canary_scans)]
    for arriving, expected in ((scans[1:], "starter"), (scans[:1], "new")):
        ingest(state.database, DEVICES[canary], canary, batch_of(*arriving))
        trials.promote_proven(state)
        assert releases.running(state, "retina", None).parts[HEAD].decode() == expected


def test_a_failure_on_a_canary_rolls_the_release_back_and_one_elsewhere_is_ignored(state):
    number = publish(state, "new", canary=0.1)
    (canary,) = releases.history(state)[0].canaries
    report(state, next(name for name in DEVICES if name != canary), number, "It crashed.")
    assert states(state) == ["canary"]
    report(state, canary, number, "It crashed.")
    assert runs(state) == ("starter", "starter")
    assert releases.history(state)[0].reason == f"It failed on {canary}: It crashed."


def test_one_site_can_roll_back_neither_the_fleet_nor_another_site(state):
    norths = publish(state, "own", "north")
    report(state, "south-0", norths, "It crashed.")
    assert runs(state) == ("own", "starter")
    roll_back(state, "north")
    fleets = publish(state, "fleet")
    for device in ("south-0", "south-1", "south-2"):
        report(state, device, fleets, "It crashed.")
    assert runs(state) == ("fleet", "fleet")
    report(state, "north-0", fleets, "It crashed.")
    assert runs(state) == ("starter", "starter")


def test_one_faulty_device_undoes_neither_a_release_that_works_nor_a_rollback(state):
    publish(state, "first", "north")
    number = publish(state, "second", "north")
    for device, failure in (("north-0", None), ("north-1", None), ("north-2", "It crashed.")):
        report(state, device, number, failure)
    assert runs(state)[0] == "second"
    report(state, "north-1", number, "It crashed.")
    report(state, "north-1", releases.live(state, "retina", "north").number, "It crashed.")
    assert runs(state)[0] == "first"


def test_no_sequence_of_commands_offers_a_device_a_lower_number(state):
    draw, highest = random.Random(0), {}
    for step in range(60):
        site, waiting = draw.choice([None, "north"]), releases.history(state)
        act = {"held": releases.approve, "canary": releases.promote}
        waiting = [entry for entry in waiting if entry.state in act]
        if waiting and draw.random() < 0.4:
            entry = draw.choice(waiting)
            act[entry.state](state, entry.number, "someone")
        elif draw.random() < 0.3 and releases.live(state, "retina", site):
            roll = releases.fallback(state, "retina", site).id != releases.running(state, "retina", site).id
            assert not roll or releases.rollback(state, "retina", site, "No.")
        else:
            publish(state, str(step), site, canary=draw.choice([0.3, 1]), hold=draw.choice([None, "Wait."]))
        for device in DEVICES:
            numbers = {audience: release.number for audience, release in offered(state, device).items()}
            assert all(numbers[audience] >= last for audience, last in highest.get(device, {}).items())
            highest[device] = numbers
