from contextlib import closing

import pytest

from edge_agent import Screener
from edge_agent.sandbox import Sandbox
from tests.edge_agent.agents import open_desk


@pytest.fixture(scope="module")
def sandbox():
    with closing(Sandbox()) as sandbox:
        sandbox.start()
        yield sandbox


@pytest.fixture
def desk(tmp_path, bundle_file, sandbox):
    with open_desk(tmp_path / "home", bundle_file, sandbox, patience_seconds=0.1) as desk:
        yield desk


@pytest.fixture(scope="module")
def heart_screeners(mri):
    return {task: Screener(task) for task in ("ecg", "heart-risk")} | {
        "cardiac-mri": Screener(mri / "mri.bundle")
    }


@pytest.fixture
def heart_desk(desk, heart_screeners):
    desk.screeners().update(heart_screeners)
    return desk
