from contextlib import closing

import pytest

from edge_agent.sandbox import Sandbox
from tests.edge_agent.agents import open_desk


@pytest.fixture(scope="module")
def sandbox():
    with closing(Sandbox()) as sandbox:
        sandbox.start()
        yield sandbox


@pytest.fixture
def desk(tmp_path, bundle_file, sandbox):
    with open_desk(tmp_path / "home", bundle_file, sandbox) as desk:
        yield desk
