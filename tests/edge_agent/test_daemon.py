import re
import socket
import uuid
from pathlib import Path
from threading import Event

import psutil
import pytest

from edge_agent import DiascreenError
from edge_agent.config import load_settings
from edge_agent.daemon import run_agent
from edge_agent.desk import review_probability
from edge_agent.settings import AgentSettings
from edge_agent.status import DeviceStatus, device_status
from edge_agent.web.operator import server
from tests.edge_agent.agents import Agent
from tests.edge_agent.threads import running
from tests.fleet import eventually, graded, ungraded
from tests.processes import has_ended

PAGES = ("clinic", "intake", "operations")
MANUAL = "".join((Path(__file__).parents[2] / f"docs/{page}.md").read_text() for page in PAGES)


@pytest.mark.parametrize(
    ("result", "probability"),
    [
        (graded("referable", 2), 1),
        (graded("uncertain", referable_score=0.3), 1),
        (graded("unfamiliar", unfamiliarity=2.5), 1),
        (graded("plain", unfamiliarity=1.0), 0.1),
        (ungraded("dark"), 0.1),
        (ungraded("cut", status="rejected"), 0),
    ],
)
def test_review_takes_every_doubtful_scan_and_a_share_of_the_rest(result, probability):
    assert review_probability(result, threshold=0.5, share=0.1) == probability


def test_the_manual_has_working_settings_and_names_every_field(tmp_path):
    (tmp_path / "config.toml").write_text(re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1])
    assert load_settings(AgentSettings, tmp_path / "config.toml").uplink == "grpc"
    names = [*AgentSettings.model_fields, *DeviceStatus.__dataclass_fields__]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


def test_the_agent_will_not_watch_its_own_home(tmp_path):
    with pytest.raises(DiascreenError, match="home is inside"):
        run_agent(tmp_path / "home", AgentSettings(watch=str(tmp_path)), Event())


def test_status_of_an_unused_home_creates_nothing(tmp_path):
    assert device_status(tmp_path / "home") == DeviceStatus(running=False)
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dicom_callers = ['CAMERA']", "TITLE@ADDRESS"),
        ("dicom_callers = ['192.168.1.300']", "dicom_callers"),
        ("pacs = 'archive:104'", "TITLE@HOST:PORT"),
        ("dicom_title = 'A TITLE THAT IS TOO LONG'", "1 to 16"),
        ("dicom_port = true", "dicom_port"),
    ],
)
def test_a_bad_setting_is_explained(tmp_path, line, message):
    (tmp_path / "config.toml").write_text(line)
    with pytest.raises(DiascreenError, match=message):
        load_settings(AgentSettings, tmp_path / "config.toml")


def test_systemd_hears_of_the_start_the_pulse_and_the_stop(tmp_path, bundle_file):
    name = f"diascreen-test-{uuid.uuid4().hex}"
    flags = ("--model", bundle_file, "--dicom-port", 0, "--grpc-port", 0, "--runtime", "onnx")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(120)
        with Agent(tmp_path, *flags, environment={"NOTIFY_SOCKET": f"@{name}"}) as agent:
            assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
            status, children = agent.status(), psutil.Process(agent.process.pid).children()
            assert status.dicom and status.grpc and status.page
            assert agent.stop() == 0
        while systemd.recv(99) != b"STOPPING=1":
            pass
    eventually(lambda: all(map(has_ended, children)))


def test_a_usual_port_that_is_taken_stops_nothing_but_a_given_one_is_an_error(
    tmp_path, bundle_file, monkeypatch
):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr(server, "USUAL_PORT", port)
        with running(lambda stop: run_agent(tmp_path, AgentSettings(model=str(bundle_file)), stop)):
            assert not eventually(lambda: device_status(tmp_path).page, 120).endswith(f":{port}")
        with pytest.raises(DiascreenError, match="port is free"):
            run_agent(tmp_path, AgentSettings(model=str(bundle_file), web_port=port), Event())
