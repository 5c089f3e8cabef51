import re
from pathlib import Path
from threading import Event

import pytest

from edge_agent import DiascreenError
from edge_agent.config import load_settings
from edge_agent.daemon import AgentSettings, review_probability, run_agent
from edge_agent.status import DeviceStatus, device_status
from tests.fleet import graded, ungraded

MANUAL = (Path(__file__).parents[2] / "docs/clinic.md").read_text()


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
