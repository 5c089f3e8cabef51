from typer.testing import CliRunner

from edge_agent.cli.gateway import app
from tests import commands


def run(home, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--home", str(home)])


def rows(home, *flags, command="results"):
    outcome = run(home, command, "--json", *flags)
    assert outcome.exit_code == 0, outcome.exception
    return commands.rows(outcome)
