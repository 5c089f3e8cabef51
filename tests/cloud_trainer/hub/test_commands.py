import json

import pytest
from typer.testing import CliRunner

from cloud_trainer.cli import hub as hub_commands
from cloud_trainer.cli import releases as release_commands
from edge_agent.cli.console import new_app
from edge_agent.errors import DiascreenError
from edge_agent.identity import enroll
from edge_agent.reads import RunningModel, StatusReport
from tests.commands import rows
from tests.fleet import batch_of, deliver, graded, inert_bundle


def run(home, *arguments):
    app = new_app("")
    for command in (*hub_commands.COMMANDS, *release_commands.COMMANDS):
        app.command()(command)
    return CliRunner().invoke(app, [*map(str, arguments), "--home", str(home)])


def test_invite_prints_a_token_and_nothing_else(hub, tmp_path):
    (token,) = run(hub.home, "invite", "--site", "a", "--site", "b", "--role", "gateway").output.splitlines()
    assert enroll(token, tmp_path, "gateway").sites == ["a", "b"]


@pytest.mark.parametrize("sites", [["a/b"], ["#"], [""], ["x" * 49], ["north\n"], ["a", "b"]])
def test_a_device_needs_one_well_formed_site(hub, sites):
    assert "site" in str(run(hub.home, "invite", *(f"--site={site}" for site in sites)).exception)


def test_invite_needs_the_hubs_address(state):
    assert "no address yet" in str(run(state.home, "invite", "--site", "north").exception)


def test_release_warns_of_what_was_overridden_and_of_an_unknown_site(state, tmp_path):
    inert_bundle(sensitivity=None).write(file := tmp_path / "model.bundle")
    assert "--force" in str(run(state.home, "release", file).exception)
    outcome = run(state.home, "release", file, "--force", "--site", "nroth", "--json")
    expected = {"number": 1, "task": "retina", "site": "nroth", "model": inert_bundle().id, "state": "live"}
    assert json.loads(outcome.stdout).items() >= expected.items()
    assert "never been evaluated" in outcome.stderr
    assert "nothing has been invited to nroth" in outcome.stderr


def test_fleet_shows_each_members_state_and_last_status(hub, site, tmp_path):
    def fleet():
        return {row["name"]: row for row in rows(run(hub.home, "fleet", "--site", site, "--json"))}

    device, token = hub.new_member(site), hub.invite(site)
    for pending in (9, 4):
        models = {"ecg": RunningModel(model="m-1", runtime="cpu", release=7)}
        deliver(device, batch_of(StatusReport(software_version="1.2", pending=pending, models=models)))
    row = fleet()[device.name]
    assert (row["state"], row["pending"], row["models"]["ecg"]["release"]) == ("online", 4, 7)
    assert "m-1" in run(hub.home, "fleet", "--site", site).stdout

    (invited,) = (name for name, row in fleet().items() if row["state"] == "invited")
    assert run(hub.home, "revoke", invited).exit_code == 0
    assert fleet()[invited]["state"] == "revoked"
    with pytest.raises(DiascreenError, match="revoked"):
        enroll(token, tmp_path)
    assert "Nothing is named" in str(run(hub.home, "revoke", "typo").exception)


def test_fleet_shows_a_drift_alert_until_it_is_acknowledged(hub, site):
    def alerts(*flags):
        return [row["alerts"] for row in rows(run(hub.home, "fleet", "--site", site, "--json", *flags))]

    device = hub.new_member(site)
    deliver(device, batch_of(*(graded(f"{n}", 3 * (40 <= n < 60)) for n in range(100))))
    assert alerts() == [["100% of retina scans referable, against 0% before"]]
    assert alerts("--acknowledge", device.name) == [[]]


def test_the_audit_log_says_who_touched_a_scan_and_names_no_patient(hub, site):
    device, gateway = hub.new_member(site), hub.gateway(site)
    deliver(device, batch_of(graded(site, patient_id="MRN-4711")))
    list(gateway.results(patient_id="MRN-4711"))
    list(gateway.visits())
    gateway.add_reads([(site, "mild", "x")])
    gateway.correct(site, patient_id="MRN-4712")
    gateway.erase(site, "MRN-4712")
    entries = rows(run(hub.home, "audit", "--scan", site, "--json"))
    assert [entry["action"] for entry in entries] == [
        "list-results",
        "list-visits",
        "second-read",
        "correct",
        "erase",
    ]
    assert {(entry["actor"].split("-")[0], entry["site"]) for entry in entries} == {("gateway", site)}
    whole = run(hub.home, "audit", "--json").stdout
    assert device.name in whole
    assert "MRN-471" not in whole
    assert not run(hub.home, "audit", "--since", "2999-01-01").stdout


def test_keys_are_never_replaced(tmp_path):
    assert run(tmp_path, "keys").exit_code == 0
    assert "has keys already" in str(run(tmp_path, "keys").exception)


def test_a_backup_is_restored_only_whole_and_over_nothing(hub, state, tmp_path):
    file, cut = tmp_path / "hub.backup", tmp_path / "cut.backup"
    assert run(hub.home, "backup", file).exit_code == 0
    assert file.stat().st_mode & 0o777 == 0o600
    assert "exists" in str(run(hub.home, "backup", file).exception)
    cut.write_bytes(file.read_bytes()[:-5000])
    for bad in (cut, hub.log, tmp_path / "missing"):
        assert "not a whole backup" in str(run(tmp_path / "new", "restore", bad).exception)
    assert "in use" in str(run(hub.home, "restore", file).exception)
    assert "another hub's keys" in str(run(state.home, "restore", file).exception)
    assert run(tmp_path / "new", "restore", file).exit_code == 0
    assert rows(run(tmp_path / "new", "audit", "--json"))[-1]["action"] == "restore"


def test_a_person_approves_promotes_and_rolls_back_a_release(hub, site):
    def state_after(*command):
        outcome = run(hub.home, *command, "--json")
        assert outcome.exit_code == 0, outcome.exception
        return json.loads(outcome.stdout)["state"]

    hub.new_member(site), hub.new_member(site)
    number = hub.release(inert_bundle(), site, canary=0.5, hold="It refers fewer patients.").number
    assert "held, not canary" in str(run(hub.home, "promote", number).exception)
    assert state_after("approve", number, "--by", "the lead") == "canary"
    assert state_after("promote", number) == "live"
    assert state_after("rollback", "--site", site, "--reason", "Too many misses.") == "live"
    assert "Too many misses." in run(hub.home, "releases", "--site", site).stdout
    assert "no release" in str(run(hub.home, "rollback", "--site", site).exception)
