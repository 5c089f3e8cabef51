import pytest

from edge_agent.bundle import Bundle, archive
from tests.shared_hub import hub as hub
from tests.shared_hub import site as site


@pytest.fixture
def starter(bundle_file, tmp_path, monkeypatch):
    """The only starter that there is."""
    bundle = Bundle.open(bundle_file).replace(name="starter")
    bundle.write(tmp_path / "starters/retina.bundle")
    monkeypatch.setattr(archive, "STARTERS", tmp_path / "starters")
    return bundle
