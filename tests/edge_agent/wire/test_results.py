import subprocess
import sys
from dataclasses import replace

import pytest

from edge_agent.wire.limits import MAX_PAGE_RESULTS, MAX_RESULT_BYTES
from edge_agent.wire.results import check_limits, result_from_proto, result_to_proto
from edge_agent.wire.v1 import result_pb2
from tests.commands import needs_cloud
from tests.fleet import batch_of, graded, ungraded

FULL = graded(
    "f" * 64,
    3,
    patient_id="0001234567",
    accession="ACC-2026-000123",
    eye="left",
    study_uid="1.2.840.113619.2.55.3.604688119.969.1268071029.320",
    unfamiliarity=0.25,
    backbone_id="0123456789abcdef",
    features=bytes(range(256)),
    site="north-clinic",
    device="north-clinic-0123456789",
    picked_for_review=False,
    review_probability=0.1,
)


@pytest.mark.parametrize(
    "result",
    [
        FULL,
        graded("a", 0, referable_score=0.0, unfamiliarity=0.0),
        replace(graded("a", 4), grade=None, measurements={"lv_ef_percent": 31.5}),
        ungraded("a"),
        ungraded("a", status="rejected", eye="right"),
    ],
)
def test_a_result_survives_the_wire(result):
    message = result_pb2.Result.FromString(result_to_proto(result).SerializeToString())
    check_limits(message)
    assert result_from_proto(message) == result


def test_the_file_name_never_travels():
    assert result_to_proto(replace(FULL, file="/photos/Jane Doe.jpg")) == result_to_proto(FULL)


def test_a_result_with_128_features_is_well_under_a_kilobyte():
    assert batch_of(FULL).ByteSize() < 800


def test_a_page_of_the_largest_results_fits_a_default_grpc_message():
    assert MAX_PAGE_RESULTS * (MAX_RESULT_BYTES + 256) < 4 * 2**20


def test_a_message_without_a_status_is_not_a_healthy_scan():
    message = result_to_proto(graded("a"))
    message.ClearField("status")
    with pytest.raises(ValueError, match="status"):
        result_from_proto(message)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scan_id": ""}, "scan_id is missing"),
        ({"patient_id": "7" * 256}, "patient_id is over"),
        ({"accession": "a\0"}, "NUL"),
        ({"features": bytes(514)}, "features"),
        ({"features": bytes(3)}, "features"),
        ({"referable_score": float("nan")}, "probability"),
        ({"unfamiliarity": float("inf")}, "finite"),
        ({"reason": "x" * MAX_RESULT_BYTES}, "bytes"),
    ],
)
def test_a_result_beyond_the_limits_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        check_limits(result_to_proto(replace(FULL, **change)))


def test_the_generated_code_is_current(pytestconfig):
    needs_cloud()  # the development install, which has the generator
    command = [sys.executable, pytestconfig.rootpath / "proto/generate.py", "--check"]
    assert subprocess.run(command, timeout=120).returncode == 0
