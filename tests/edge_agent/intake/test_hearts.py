"""The heart tasks, by each way in."""

import json
import shutil
from contextlib import contextmanager
from pathlib import PurePath

import numpy as np
import pydicom
import pytest
import tritonclient.grpc as triton
from pynetdicom import AE

from edge_agent import Subject
from edge_agent.intake import PathPattern, WatchedFolder, studies
from edge_agent.intake.dicom import DicomListener
from edge_agent.intake.grpc import GrpcListener
from edge_agent.intake.routing import route
from edge_agent.scans.kinds import Kind
from edge_agent.store import photos
from tests import hearts
from tests.edge_agent.agents import PATTERN, bytes_of, dicom_of
from tests.edge_agent.threads import running
from tests.fleet import eventually

TABLE = f"patient_id,{hearts.HEADER}\nA,{hearts.WELL}\nB,{hearts.ILL}\nC,7{hearts.ILL}\n"


@pytest.fixture
def desk_root(tmp_path):
    (tmp_path / "camera").mkdir()
    return tmp_path / "camera"


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """Sorted by slice, from the base to the apex."""
    return hearts.write_series(tmp_path_factory.mktemp("series"), hearts.phantom("DCM", 99)[0])


def watching(desk, root, patience=0.1):
    return running(WatchedFolder(desk, root, PathPattern(PATTERN), 0.1, patience).run)


def results(desk, count):
    eventually(lambda: desk.store.count() >= count, 120)
    return list(desk.store.results())


@pytest.mark.parametrize(
    ("kind", "path", "task"),
    [
        ("other", "/in/a.jpg", "retina"),
        ("other", "/in/ECG/monday/a.jpg", "ecg"),
        ("other", "/in/ecg/retina/a.jpg", "retina"),
        ("other", "/in/ecg", "retina"),
        ("other", "/ecg/a.jpg", "ecg"),
        ("OP", "/ecg/a.dcm", "retina"),
        ("MR", "/in/a.dcm", "cardiac-mri"),
        ("other", "/in/Heart_Risk/a.txt", "heart-risk"),
    ],
)
def test_a_file_is_routed_by_its_folder_or_its_kind(kind, path, task):
    assert route(Kind(kind), PurePath(path), PurePath(*PurePath(path).parts[:2])) == task


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("(?P<patient_id>[^/]+)/", "ecg/17/a.png"),
        ("^(?P<patient_id>[^/]+)/[a-z][.]", "17/ecg/a.png"),
        ("/(?P<patient_id>[^/_]+)_", "heart_risk/17_a.csv"),
        ("ecg/(?P<patient_id>[0-9]+)", "ecg/17.png"),
    ],
)
def test_a_tasks_folder_is_never_the_patient(pattern, path):
    assert PathPattern(pattern).subject(PurePath(path)).patient_id == "17"


def test_a_scan_of_the_wrong_kind_is_never_ok(heart_desk, desk_root, photo_files):
    files = {
        "ecg/1_l.jpg": photo_files[0].read_bytes(),
        "retina/2_l.png": hearts.encoded(hearts.printout()),
        "retina/3_l.csv": TABLE.encode(),
        "cardiac-mri/4_l.jpg": photo_files[0].read_bytes(),
        "heart-risk/5_l.jpg": photo_files[0].read_bytes(),
        "ct.dcm": bytes_of(dicom_of(photo_files[0], Modality="CT", PatientID="6")),
    }
    for name, content in files.items():
        (desk_root / name).parent.mkdir(exist_ok=True)
        (desk_root / name).write_bytes(content)
    with watching(heart_desk, desk_root):
        found = {result.patient_id: result for result in results(heart_desk, len(files))}
    assert {patient: result.outcome for patient, result in found.items()} == dict.fromkeys("123456", "retake")
    assert "is for heart-risk" in found["3"].reason and found["1"].eye is None


def test_a_table_is_a_result_a_row_and_a_half_written_row_is_none(heart_desk, desk_root, photo_files):
    (desk_root / "day_a.csv").write_text(TABLE[:-5])
    shutil.copy(photo_files[0], desk_root / "photo_l.jpg")
    with watching(heart_desk, desk_root, patience=600):
        results(heart_desk, 1)
        (desk_root / "day_a.csv").write_text(TABLE)
        _, *rows = results(heart_desk, 4)
    assert [(row.patient_id, row.outcome) for row in rows] == [
        ("A", "routine"),
        ("B", "refer"),
        ("C", "retake"),
    ]
    assert "age must be" in rows[2].reason
    assert b"66" not in heart_desk.store.photos.read(rows[0].scan_id)


def test_a_whole_pair_does_not_wait(heart_desk, desk_root):
    hearts.write_pair(desk_root, "17", hearts.phantom("DCM", 99)[0])
    with watching(heart_desk, desk_root, patience=600):
        [result] = results(heart_desk, 1)
    assert (result.task, result.patient_id, result.status) == ("cardiac-mri", "17", "ok")


def test_a_late_file_completes_its_series_even_after_a_restart(heart_desk, desk_root, series):
    for count, files in enumerate((series[1:], series[:1]), 1):
        for file in files:
            shutil.copy(file, desk_root)
        with watching(heart_desk, desk_root):
            results(heart_desk, count)
    early, whole = heart_desk.store.results()
    assert (early.measurements, whole.status, whole.patient_id) == (None, "ok", "P7")
    assert "incomplete" in early.reason


def test_a_task_with_no_model_says_how_to_get_one_and_a_model_then_has_its_say(desk, series, heart_screeners):
    [scan] = desk.scans("cardiac-mri", series[1:])
    lacking = desk.commit(desk.screen(scan, Subject(), "cardiac-mri"))
    assert (lacking.outcome, lacking.patient_id, lacking.picked_for_review) == ("retake", "P7", False)
    assert "cloud-trainer train" in lacking.reason
    desk.screeners().update(heart_screeners)
    assert "incomplete" in desk.commit(desk.screen(scan, Subject(), "cardiac-mri")).reason


@contextmanager
def association(desk):
    """With a listener that has just started. Gives the link, and a function that sends files over it."""
    listener, scanner = DicomListener(desk, 0), AE()
    scanner.add_requested_context(pydicom.uid.MRImageStorage, pydicom.uid.ExplicitVRLittleEndian)
    with running(listener.run):
        link = scanner.associate("127.0.0.1", int(listener.address.split(":")[1]))
        yield link, lambda files: {link.send_c_store(pydicom.dcmread(file)).Status for file in files}
        link.abort()


def test_a_series_over_dicom_outlasts_a_restart_and_is_one_result(heart_desk, series, tmp_path, monkeypatch):
    with association(heart_desk) as (_, send):
        assert send(series[:9]) == {0}
        assert len(list((tmp_path / "home/instances").iterdir())) == 9
    with association(heart_desk) as (link, send):
        assert send(series[8:]) == {0}
        assert heart_desk.store.count() == 0
        link.release()
        results(heart_desk, 1)
        monkeypatch.setattr(studies, "KEEP_SECONDS", 0)
        eventually(lambda: not list((tmp_path / "home/instances").iterdir()))
    [result] = heart_desk.store.results()
    assert (result.label, result.patient_id, result.file) == ("dilated_cardiomyopathy", "P7", None)


@pytest.mark.parametrize("fault", ["abort", "full disk"])
def test_a_series_that_broke_off_between_slices_is_not_measured(heart_desk, series, monkeypatch, fault):
    monkeypatch.setattr(studies, "RESUME_SECONDS", 0)
    with association(heart_desk) as (link, send):
        assert send(series[2:]) == {0}  # nothing in these shows that the base is missing
        if fault == "abort":
            link.abort()
        else:
            with monkeypatch.context() as patch:
                patch.setattr(photos, "RESERVE_BYTES", 2**60)
                assert send(series[:2]) == {0xA700}
            link.release()
        [result] = results(heart_desk, 1)
    assert (result.measurements, result.reason) == (None, studies.BROKEN_OFF)


def test_the_inference_service_has_a_model_a_task(heart_desk, series):
    def infer(task, *files):
        tensor = triton.InferInput("scan", [len(files)], "BYTES")
        tensor.set_data_from_numpy(np.array(files, dtype=object))
        return list(map(json.loads, client.infer(task, [tensor], client_timeout=120).as_numpy("result")))

    listener, instances = GrpcListener(heart_desk, 0), [file.read_bytes() for file in series]
    with running(listener.run), triton.InferenceServerClient(listener.address) as client:
        assert [row["patient_id"] for row in infer("heart-risk", TABLE.encode())] == ["A", "B", "C"]
        assert [row["status"] for row in infer("ecg", hearts.encoded(hearts.printout()))] == ["ok"]
        assert [row["status"] for row in infer("cardiac-mri", *instances)] == ["ok"]
        del heart_desk.screeners()["cardiac-mri"]
        assert not client.is_model_ready("cardiac-mri")
        assert "cloud-trainer train" in infer("cardiac-mri", *instances[1:])[0]["reason"]
