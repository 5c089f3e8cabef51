import pytest

from tests.edge_agent.gateway.running import run
from tests.shared_hub import hub as hub


@pytest.fixture
def device(hub, tmp_path):
    """A device at a new site, whose gateway's home is `tmp_path`."""
    assert run(tmp_path, "enroll", hub.invite(tmp_path.name, role="gateway")).exit_code == 0
    return hub.new_member(tmp_path.name)
