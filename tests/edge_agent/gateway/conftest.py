import pytest

from tests.edge_agent.gateway.running import run
from tests.fleet import RunningHub


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    with RunningHub(tmp_path_factory.mktemp("fleet") / "hub") as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture
def device(hub, tmp_path):
    """A device at a new site, whose gateway's home is `tmp_path`."""
    assert run(tmp_path, "enroll", hub.invite(tmp_path.name, role="gateway")).exit_code == 0
    return hub.new_member(tmp_path.name)
