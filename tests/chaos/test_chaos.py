import os
from types import SimpleNamespace

import pytest

from tests.chaos import check
from tests.chaos.cluster import FAKETIME
from tests.chaos.faults import faults_for
from tests.chaos.launch import CREDULOUS, HURRIED
from tests.chaos.run import run


@pytest.mark.timeout(1200)
def test_nothing_is_lost_when_every_fault_strikes(tmp_path, bundle_file):
    if not FAKETIME:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("libfaketime is not installed")
    report = run(tmp_path, bundle_file, 300, seed=0, sites=["north"], markers=[HURRIED])
    assert report.problems == []
    assert report.struck.keys() == faults_for(embedded=False).keys()
    assert report.scans >= 300


def embedded(folder, model, faults, *markers):
    return run(folder, model, 40, 0, sites=["north"], embedded=True, markers=[HURRIED, *markers], only=faults)


def test_nothing_is_lost_with_the_embedded_broker_and_database(tmp_path, bundle_file):
    faults = ["lose batches (mqtt)", "fill the hub's disk", "kill the hub before a commit"]
    report = embedded(tmp_path, bundle_file, faults)
    assert (report.problems, len(report.struck)) == ([], len(faults))


def test_the_check_fails_when_a_device_does_not_wait_for_the_hubs_acknowledgement(tmp_path, bundle_file):
    (problem,) = embedded(tmp_path, bundle_file, ["lose batches (mqtt)"], CREDULOUS).problems
    assert problem.endswith("accepted scans are missing from the hub.")


def test_the_check_fails_when_the_gateway_misses_a_result(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "PATIENCE_SECONDS", 0.1)
    (log := tmp_path / "gateway.log").write_text('{"scan_id": "a"}\n')
    held = [SimpleNamespace(scan_id=name) for name in "ab"]
    assert list(check._followed(SimpleNamespace(log=log), held)) == [
        "The following gateway missed 1 results."
    ]
