import json

import pytest
from typer.testing import CliRunner

from cloud_trainer.cli.hub import COMMANDS
from edge_agent.cli.console import new_app
from edge_agent.identity import enroll
from tests.fleet import inert_bundle


def run(home, *arguments):
    app = new_app("")
    for command in COMMANDS:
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
    assert json.loads(outcome.stdout) == {
        "number": 1,
        "task": "retina",
        "site": "nroth",
        "model": inert_bundle().id,
    }
    assert "never been evaluated" in outcome.stderr
    assert "nothing has been invited to nroth" in outcome.stderr
