from importlib.metadata import version

import pytest

from tests.commands import command


@pytest.mark.parametrize("program", ["edge-agent", "hospital-gateway", "cloud-trainer"])
def test_each_command_prints_its_version(program):
    assert command(program, "--version").stdout == f"{version('diascreen')}\n"
