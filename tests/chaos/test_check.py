"""Each check can fail."""

from types import SimpleNamespace

import pytest

from edge_agent.bundle import Bundle
from tests.chaos import check
from tests.chaos.camera import Camera
from tests.fleet import graded


class Device:
    name, site, port, identity = "camera", "north", 0, SimpleNamespace(name="north-1")

    def note(self, _topic):
        return "up to date"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(check, "PATIENCE_SECONDS", 0)


def result(name, grade=0):
    return graded(name, grade, patient_id=name, site="north", device="north-1")


def test_missing_repeated_strange_and_altered_results_are_each_reported():
    camera = SimpleNamespace(accepted={name: result(name).to_json() for name in "abc"})
    scene = SimpleNamespace(cameras={Device(): camera})
    assert not list(check._exactly_once(scene, [*map(result, "abc")]))
    assert len(list(check._exactly_once(scene, [*map(result, "aaz"), result("b", 3)]))) == 4


def test_a_result_that_the_gateway_never_printed_is_reported(tmp_path):
    (log := tmp_path / "log").write_text('WARNING b\n{"scan_id": "a"}\n')
    found = check._followed(SimpleNamespace(log=log), [result("a"), result("b")])
    assert list(found) == ["The following gateway missed 1 results."]


def test_a_device_that_runs_another_model_is_reported():
    starter, camera = Bundle.open("heart-risk"), Camera(Device(), 0)
    camera.screen = lambda table: [check.Screener(starter).screen(table).to_json()]
    assert not list(check._runs_the_release(Device(), camera, starter))
    assert list(check._runs_the_release(Device(), camera, starter.replace(name="later")))
