"""The whole loop in real processes: a hub, an agent on each transport, a release and a gateway."""

import json
import shutil
import signal
import subprocess
import sys
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

import pytest

from edge_agent.bundle import Bundle
from tests.edge_agent.agents import Agent
from tests.fleet import RunningHub, eventually

PROGRAMS = Path(sys.executable).parent


def command(program, *arguments):
    return subprocess.run([PROGRAMS / program, *arguments], capture_output=True, text=True, timeout=60)


def rows(program, name, home):
    done = command(program, name, "--home", home, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def post(site, path, **form):
    request = urllib.request.Request(site + path, urlencode(form).encode(), {"Origin": site})
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60).close()


@pytest.fixture
def loop(tmp_path):
    with ExitStack() as stack:
        agents = [stack.enter_context(Agent(tmp_path / name, "--uplink", name)) for name in ("mqtt", "grpc")]
        yield stack.enter_context(RunningHub(tmp_path / "hub")), agents


def test_each_result_reaches_the_gateway_exactly_once(loop, bundle_file, photo_files, tmp_path):
    hub, agents = loop
    released = Bundle.open(bundle_file)

    # Before enrolment, on the starter.
    for agent in agents:
        shutil.copy(photo_files[0], agent.camera / "secret-early_os.jpg")
    for agent in agents:
        agent.reaches(results=1, pending=1, model_source="starter")
        enrolled = command("edge-agent", "enroll", hub.invite(agent.home.parent.name), "--home", agent.home)
        assert enrolled.returncode == 0, enrolled.stderr

    hub.release(released)
    for agent in agents:
        agent.reaches(pending=0, link="connected", model=released.id)
        shutil.copy(photo_files[1], agent.camera / "secret-live_od.jpg")
        shutil.copy(photo_files[1], agent.camera / "secret-live_od (copy).jpg")
        (agent.camera / "secret-cut_l.jpg").write_bytes(photo_files[2].read_bytes()[:5000])
        (agent.camera / "secret-empty_l.jpg").touch()
        (agent.camera / "secret-text_l.jpg").write_text("not a photo")
    for agent in agents:
        agent.reaches(results=5, pending=0)

    # The hub dies. Then the agents do, with a result still to send, and start again without it.
    hub.stop(signal.SIGKILL)
    for agent in agents:
        shutil.copy(photo_files[2], agent.camera / "secret-outage_r.jpg")
    for agent in agents:
        agent.reaches(results=6, pending=1)
        agent.stop(signal.SIGKILL)
        agent.start()
        shutil.copy(photo_files[3], agent.camera / "secret-restart_l.jpg")
    for agent in agents:
        agent.reaches(results=7, pending=2)
    hub.start("--grpc-port", str(hub.grpc_port), "--mqtt-port", str(hub.mqtt_port))
    for agent in agents:
        agent.reaches(pending=0, acknowledged=7, link="connected")

    gateway = tmp_path / "gateway"
    command("hospital-gateway", "enroll", hub.invite("mqtt", "grpc", role="gateway"), "--home", gateway)
    received = rows("hospital-gateway", "results", gateway)
    for agent in agents:
        at_site = [row for row in received if row["site"] == agent.home.parent.name]
        on_device = rows("edge-agent", "results", agent.home)
        assert sorted(row["scan_id"] for row in at_site) == sorted(row["scan_id"] for row in on_device)
        by_name = {row["patient_id"].removeprefix("secret-"): row for row in at_site}
        assert len(at_site) == len(by_name) == 7
        assert by_name["early"]["eye"] == "left"
        for row in map(by_name.get, ("live", "outage", "restart")):
            assert (row["status"], row["model"]) == ("ok", released.id)
            assert row["review_probability"] > 0
        for row in map(by_name.get, ("cut", "empty", "text")):
            assert (row["status"], row["outcome"], row["referable"]) == ("rejected", "retake", None)
            assert row["reason"]

    # A second read and a corrected patient go up, and the hub learns how each device stands.
    for agent in agents:
        scan_id = next(
            case.result.scan_id for case in agent.cases() if case.result.patient_id == "secret-live"
        )
        post(agent.status().page, f"/scans/{scan_id}/read", label="other_disease", reader="grader")
        post(agent.status().page, f"/scans/{scan_id}/patient", patient_id="secret-moved", eye="left")
    for agent in agents:
        agent.reaches(pending=0, acknowledged=9)
    amended = [row for row in rows("hospital-gateway", "results", gateway) if row["second_read"]]
    assert [(row["patient_id"], row["outcome"], row["second_read"]["reader"]) for row in amended] == [
        ("secret-moved", "refer", "grader")
    ] * 2

    def reported():
        devices = [row for row in rows("cloud-trainer", "fleet", hub.home) if row["models"]]
        return [(row["pending"], row["models"]["retina"]["model"]) for row in devices]

    eventually(lambda: reported() == [(0, released.id)] * 2, 90)

    second = command("edge-agent", "run", "--home", agents[0].home)
    assert (second.returncode, "already runs" in second.stderr) == (1, True)
    for agent in agents:
        assert agent.stop() == 0
        [status] = rows("edge-agent", "status", agent.home)
        assert (status["running"], status["site"], status["results"]) == (False, agent.home.parent.name, 7)
    for log in (hub.log, *(agent.log for agent in agents)):
        assert "secret-" not in log.read_text()
        assert "Traceback" not in log.read_text()
