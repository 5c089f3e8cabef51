"""The device's deployment files, as far as they can be checked without installing them."""

import re
import subprocess

from tests.commands import BIN, system_program
from tests.conftest import ROOT

FOLDER = ROOT / "deploy/device"


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / "diascreen-agent.service"
    unit.write_text((FOLDER / unit.name).read_text().replace("/opt/diascreen/bin", str(BIN)))
    done = subprocess.run([system_program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert (done.returncode, unit.name in done.stderr) == (0, False), done.stderr


def test_the_install_script_parses_and_the_image_copies_what_exists():
    assert subprocess.run(["sh", "-n", FOLDER / "install.sh"]).returncode == 0
    copies = re.findall(r"^COPY (?!--from)(.*) \S+$", (FOLDER / "Dockerfile").read_text(), re.MULTILINE)
    assert copies and all((ROOT / name).exists() for copy in copies for name in copy.split())
