"""Running the installed commands, as a user would."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent
PLAIN = find_spec("torch") is None


def needs_cloud():
    """Skip the test, fixture or module in the plain install."""
    if PLAIN:
        pytest.skip("needs diascreen[cloud]", allow_module_level=True)


def command(program, *arguments, code=0, **options):
    if program == "cloud-trainer":
        needs_cloud()
    done = subprocess.run([BIN / program, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def rows(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def system_program(name, *folders):
    """The path of a program from `.ci/packages`. Without it a test skips, or in CI fails."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, folders)]))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found
