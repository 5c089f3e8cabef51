import socket
import subprocess
from contextlib import contextmanager

import pytest
from pydicom import uid

from edge_agent import DiascreenError
from edge_agent.intake import dicom
from edge_agent.intake.dicom import DicomListener
from edge_agent.settings import Caller
from edge_agent.store import photos
from tests.commands import system_program
from tests.edge_agent.agents import bytes_of, dicom_of
from tests.edge_agent.threads import running
from tests.fleet import eventually


@contextmanager
def listening(desk, *callers):
    """Gives a function that runs one of dcmtk's clients against the listener."""
    listener = DicomListener(desk, 0, list(map(Caller.parse, callers)), "127.0.0.1")

    def call(program, *options, files=()):
        # pynetdicom installs programs of the same names.
        dcmtk = system_program("dcmdump").removesuffix("dcmdump")
        words = [dcmtk + program, "-v", *options, *listener.address.split(":"), *files]
        return subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=120)

    call.port = int(listener.address.split(":")[1])
    with running(listener.run):
        yield call


@pytest.fixture
def file(tmp_path, photo_files):
    (tmp_path / "scan.dcm").write_bytes(bytes_of(dicom_of(photo_files[3])))
    return tmp_path / "scan.dcm"


def test_a_scan_is_on_disk_when_the_camera_hears_success(desk, file, caplog):
    caplog.set_level("INFO", "edge_agent")
    with listening(desk) as call:
        assert call("echoscu").returncode == 0
        for _ in range(2):
            assert "Store Response (Success)" in call("storescu", files=[file]).stderr
            [result] = desk.store.results()
    assert (result.status, result.patient_id, result.accession, result.eye) == (
        "ok",
        "secret-1",
        "A17",
        "left",
    )
    assert desk.store.photos.read(result.scan_id).endswith(file.read_bytes()[-100_000:])
    assert "secret" not in caplog.text.lower()


@pytest.mark.parametrize(
    ("convert", "propose"),
    [
        ("dcmconv +ti", "-xi"),
        ("dcmconv +td", "-xd"),
        ("dcmcjpeg", "-xs"),
        ("dcmcjpls", "-xt"),
        ("dcmcrle", "-xr"),
    ],
)
def test_a_lossless_transfer_syntax_changes_no_result(desk, file, convert, propose):
    program, *options = convert.split()
    subprocess.run([system_program(program), *options, file, packed := file.with_stem("packed")], check=True)
    with listening(desk) as call:
        assert call("storescu", "-R", propose, files=[packed]).returncode == 0
    [result] = desk.store.results()
    assert result.probabilities == desk.screeners()["retina"].screen(file).probabilities


def test_a_full_disk_is_not_a_success_and_the_scan_can_come_again(desk, file, monkeypatch):
    with listening(desk) as call:
        with monkeypatch.context() as patch:
            patch.setattr(photos, "RESERVE_BYTES", 2**60)
            assert "OutOfResources" in call("storescu", files=[file]).stderr
        assert desk.store.count() == 0
        assert call("storescu", files=[file]).returncode == 0
    assert desk.store.count() == 1


def test_a_damaged_image_fails_and_the_operator_sees_why(desk, file, photo_files):
    file.write_bytes(bytes_of(dicom_of(photo_files[0], PixelData=bytes(100))))
    with listening(desk) as call:
        assert "CannotUnderstand" in call("storescu", files=[file]).stderr
    assert [(r.patient_id, r.outcome) for r in desk.store.results()] == [("secret-1", "retake")]


def test_what_is_not_a_photo_is_declined_and_asks_for_no_retake(desk, file, photo_files):
    file.write_bytes(bytes_of(dicom_of(photo_files[0], SOPClassUID=uid.CTImageStorage)))
    with listening(desk) as call:
        assert call("storescu", files=[file]).returncode != 0
    assert desk.store.count() == 0


@pytest.mark.parametrize(
    ("caller", "allowed"),
    [
        ("CAMERA@127.0.0.1", True),
        ("127.0.0.0/8", True),
        ("OTHER@127.0.0.1", False),
        ("CAMERA@127.0.0.2", False),
    ],
)
def test_only_listed_callers_get_in(desk, file, caller, allowed):
    with listening(desk, caller) as call:
        assert (call("storescu", "-aet", "CAMERA", files=[file]).returncode == 0) == allowed
    assert desk.store.count() == allowed


def test_with_no_callers_it_stays_on_loopback_and_owns_its_port(desk):
    listener = DicomListener(desk, 0)
    host, port = listener.address.split(":")
    with running(listener.run), pytest.raises(DiascreenError, match="another --dicom-port"):
        DicomListener(desk, int(port))
    assert host == "127.0.0.1"


def test_a_sender_past_the_limit_is_dropped_and_the_limit_is_for_each_scan(desk, file, monkeypatch):
    monkeypatch.setattr(dicom, "MAX_FILE_BYTES", 0)  # leaves the margin of 1 MB
    with listening(desk) as call:
        assert call("storescu", files=[file] * 3).returncode == 0
        monkeypatch.setattr(dicom, "MAX_FILE_BYTES", -(2**19))
        assert call("storescu", files=[file]).returncode != 0
        assert call("echoscu").returncode == 0


def test_a_stalled_peer_holds_up_neither_others_nor_the_stop(desk):
    with socket.socket() as stalled, listening(desk) as call:
        stalled.connect(("127.0.0.1", call.port))
        stalled.sendall(b"\x01\x00\x00\x00\x00\x44")
        assert call("echoscu").returncode == 0


def test_checks_of_the_port_keep_no_camera_out(desk):
    with listening(desk) as call:
        for _ in range(dicom.MAX_ASSOCIATIONS):
            socket.create_connection(("127.0.0.1", call.port), 30).close()
        assert eventually(lambda: call("echoscu").returncode == 0, 20)  # less than pynetdicom's own wait
