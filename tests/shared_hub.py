"""Fixtures for a folder's conftest.py to import: one hub for all its tests."""

import uuid

import pytest

from tests.fleet import RunningHub


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    """Shared: each test keeps to a site of its own, and none releases to the fleet."""
    with RunningHub(tmp_path_factory.mktemp("fleet") / "hub") as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture
def site():
    return f"site-{uuid.uuid4().hex[:8]}"
