from datetime import datetime

from edge_agent import doctor
from edge_agent.doctor import examine
from tests.commands import command, rows
from tests.edge_agent.agents import free_port
from tests.fleet import RunningHub


def states(home):
    return {finding.check: finding.state for finding in examine(home)}


def test_a_sound_device_passes_and_a_lost_hub_or_a_wrong_clock_does_not(tmp_path, bundle_file, monkeypatch):
    home = tmp_path / "home"
    with RunningHub(tmp_path / "hub") as hub:
        hub.enrol(home, "north")
        (home / "config.toml").write_text(f"model = '{bundle_file}'\nruntime = 'onnx'")
        found = states(home)
    assert {found[check] for check in ("model", "runtime", "clock", "certificate", "hub")} == {"ok"}

    class Stopped(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.fromtimestamp(10**5, zone)

    monkeypatch.setattr(doctor, "datetime", Stopped)
    assert {"hub": "failed", "clock": "failed"}.items() <= states(home).items()


def test_each_fault_comes_with_its_remedy(tmp_path):
    (tmp_path / "bad.bundle").write_text("not a bundle")
    settings = (
        f"model = '{tmp_path}/bad.bundle'\nwatch = '{tmp_path}/gone'\npacs = 'PACS@127.0.0.1:{free_port()}'"
    )
    (tmp_path / "config.toml").write_text(settings)
    found = {
        row["check"]: row
        for row in rows(command("edge-agent", "doctor", "--home", tmp_path, "--json", code=1))
    }
    assert {found[check]["state"] for check in ("model", "folder", "pacs")} == {"failed"}
    assert "Mount" in found["folder"]["detail"] and "enroll" in found["hub"]["detail"]
    (tmp_path / "config.toml").write_text("wach = 'x'")
    assert "Did you mean 'watch'" in examine(tmp_path)[0].detail
