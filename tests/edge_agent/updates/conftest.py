import uuid

import pytest

from edge_agent.bundle import Bundle, archive
from tests.fleet import RunningHub


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    """Shared: each test keeps to a site of its own, and none releases to the fleet."""
    with RunningHub(tmp_path_factory.mktemp("updates") / "hub") as hub:
        yield hub
    assert "Traceback" not in hub.log.read_text()


@pytest.fixture
def site():
    return f"site-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def starter(bundle_file, tmp_path, monkeypatch):
    """The only starter that there is."""
    bundle = Bundle.open(bundle_file).replace(name="starter")
    bundle.write(tmp_path / "starters/retina.bundle")
    monkeypatch.setattr(archive, "STARTERS", tmp_path / "starters")
    return bundle
