"""The plain install, outside the checkout."""

import json
import subprocess
import sys

import pytest

from tests.conftest import ROOT


def run(*words, cwd):
    return subprocess.run(words, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.timeout(900)
def test_a_wheel_grades_a_photo_without_torch(photo_files, tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    run(sys.executable, "-m", "venv", "--without-pip", "plain", cwd=tmp_path)
    pip = (sys.executable, "-m", "pip", "--python", "plain/bin/python")
    run(*pip, "install", "--quiet", "--no-compile", *tmp_path.glob("*.whl"), cwd=tmp_path)

    result = json.loads(run("plain/bin/edge-agent", "predict", photo_files[3], "--json", cwd=tmp_path))

    assert (result["status"], result["referable"]) == ("ok", True)
    assert "follow" in run("plain/bin/hospital-gateway", "--help", cwd=tmp_path)
    assert "torch" not in {p["name"] for p in json.loads(run(*pip, "list", "--format=json", cwd=tmp_path))}
    cloud = subprocess.run(
        ["plain/bin/cloud-trainer", "hub", "--home", "hub"], cwd=tmp_path, capture_output=True
    )
    assert cloud.returncode == 1 and b"diascreen[cloud]" in cloud.stderr
