"""Reports, with Orthanc as the PACS."""

import io
import json
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

import highdicom
import pydicom
import pytest

from cloud_trainer.demo.synthetic import paint
from edge_agent import DiascreenError, Screener, Subject
from edge_agent.pacs import sender
from edge_agent.pacs.report import build_report, evidence_of
from edge_agent.pacs.sender import ReportSender
from edge_agent.reads import Case, Correction, SecondRead
from edge_agent.settings import Archive
from edge_agent.store.reports import Report
from tests import hearts
from tests.commands import system_program
from tests.edge_agent.agents import Agent, bytes_of, dicom_of, free_port, open_desk
from tests.edge_agent.threads import running
from tests.fleet import eventually, ungraded


class Orthanc:
    def __init__(self, folder):
        self.program, self.folder = system_program("Orthanc"), folder
        self.http_port, self.dicom_port = free_port(), free_port()
        self.address = f"ORTHANC@127.0.0.1:{self.dicom_port}"

    @contextmanager
    def running(self, **settings):
        storage = str(self.folder / "orthanc")
        usual = {"HttpPort": self.http_port, "DicomPort": self.dicom_port, "RemoteAccessAllowed": False}
        usual |= {"StorageDirectory": storage, "IndexDirectory": storage}
        (file := self.folder / "orthanc.json").write_text(json.dumps(usual | settings))
        process = subprocess.Popen([self.program, file], stderr=subprocess.DEVNULL)
        try:
            eventually(self._answers, 120)
            yield
        finally:
            process.kill()
            process.wait(30)

    def ask(self, path, body=None):
        request = urllib.request.Request(f"http://127.0.0.1:{self.http_port}{path}", body)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
            return answer.read()

    def reports(self):
        files = [self.ask(f"/instances/{name}/file") for name in json.loads(self.ask("/instances"))]
        reports = [file for file in files if pydicom.dcmread(io.BytesIO(file)).Modality == "SR"]
        return sorted(
            (highdicom.sr.srread(io.BytesIO(file)) for file in reports), key=lambda r: r.InstanceNumber
        )

    def _answers(self):
        with suppress(OSError):
            return self.ask("/system")


def words(report):
    return " | ".join(item.TextValue for item in report.ContentSequence if item.ValueType == "TEXT")


def test_orthanc_sends_a_scan_and_gets_its_report_in_the_same_study(tmp_path, bundle_file, photo_files):
    pacs, image = Orthanc(tmp_path), dicom_of(photo_files[3])
    with Agent(
        tmp_path, "--model", bundle_file, "--dicom-port", 0, settings=f"pacs = '{pacs.address}'"
    ) as agent:
        host, port = agent.ready().dicom.split(":")
        with pacs.running(DicomModalities={"device": ["DIASCREEN", host, int(port)]}):
            stored = json.loads(pacs.ask("/instances", bytes_of(image)))
            pacs.ask("/modalities/device/store", stored["ID"].encode())
            agent.reaches(results=1, pending_reports=0)
            [report] = pacs.reports()
            assert json.loads(pacs.ask("/studies")) == [stored["ParentStudy"]]
    assert (report.PatientName, report.PreliminaryFlag) == ("Secret^Zoë", "PRELIMINARY")
    assert report.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID == image.SOPInstanceUID
    assert f"(grade {agent.cases()[0].grade})" in words(report)
    assert "secret" not in agent.log.read_text().lower()
    report.save_as(tmp_path / "report.dcm")
    dumped = subprocess.run(
        [system_program("dsrdump"), tmp_path / "report.dcm"], capture_output=True, text=True
    )
    assert dumped.returncode == 0 and "E: " not in dumped.stderr, dumped.stderr


def test_a_report_waits_out_an_outage_and_is_amended(tmp_path, bundle_file, photo_files, monkeypatch):
    monkeypatch.setattr(sender, "TICK_SECONDS", 0.05)
    monkeypatch.setattr(sender, "LONGEST_PAUSE_SECONDS", 0.2)
    pacs, states = Orthanc(tmp_path), []
    with open_desk(tmp_path / "home", bundle_file, pacs=pacs.address) as desk:
        store = desk.store
        scan_id = desk.commit(desk.screen(bytes_of(dicom_of(photo_files[0])), Subject())).scan_id
        desk.commit(desk.screen(photo_files[1], Subject()))
        with running(ReportSender(store, Archive.parse(pacs.address), "DIASCREEN", states.append).run):
            assert "does not answer" in eventually(lambda: states)[0]
            assert store.reports.count() == 1
            with pacs.running():
                eventually(lambda: not store.reports.count())
                store.cases.add_read(
                    SecondRead(scan_id=scan_id, task="retina", label="severe", reader="grader")
                )
                eventually(lambda: not store.reports.count())
                store.cases.correct(
                    Correction(scan_id=scan_id, patient_id="other", accession=None, eye=None, author="x")
                )
                eventually(lambda: not store.reports.count())
                first, read, withdrawn = pacs.reports()
    assert "Severe retinopathy (grade 3)" in words(read) and read.PreliminaryFlag == "FINAL"
    replaced = read.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert replaced.ReferencedSOPInstanceUID == first.SOPInstanceUID
    assert words(withdrawn) == "No result: the image is not of this patient. Disregard any earlier one."


@pytest.mark.timeout(60)
def test_a_pacs_that_stalls_in_mid_answer_is_given_up(monkeypatch):
    monkeypatch.setattr(sender, "TIMEOUT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def stall(stop):
            listener.settimeout(30)
            with listener.accept()[0] as link:
                link.recv(2**16)
                link.sendall(b"\2\0\0\0\1\0")  # the start of an acceptance
                stop.wait()

        archive = Archive("PACS", *listener.getsockname())
        with running(stall), pytest.raises(DiascreenError, match="does not answer"):
            sender.associate(archive, "DIASCREEN").__enter__()


def test_a_cine_series_gets_one_report_with_its_measurements(tmp_path, bundle_file, mri):
    files = hearts.write_series(tmp_path / "series", hearts.phantom("NOR", 99)[0])
    with open_desk(tmp_path / "home", bundle_file, pacs="PACS@127.0.0.1:1") as desk:
        desk.screeners()["cardiac-mri"] = Screener(mri / "mri.bundle")
        [scan] = desk.scans("cardiac-mri", files)
        result = desk.commit(desk.screen(scan, Subject(), "cardiac-mri"))
        [queued] = desk.store.reports.pending(9)
    report = build_report(Case(result), queued)
    assert (report.StudyInstanceUID, report.PatientID) == ("1.2.3", "P7")
    assert f"LV ejection fraction: {result.measurements['lv_ef_percent']:.0f} %" in words(report)
    assert "does not rule out an infarct" in words(report) and "Check the contours" in words(report)


@pytest.mark.filterwarnings("ignore")
def test_invalid_tags_still_get_a_report_that_keeps_its_uid():
    image = dicom_of(
        io.BytesIO(paint(0, 1)), StudyDate="2009.13.45", StudyInstanceUID="1.02.x", PatientSex="W"
    )
    report = Report("a", evidence_of(bytes_of(image)), 1, 0)
    case = Case(ungraded("a", patient_id="secret-1"))
    built = pydicom.dcmread(io.BytesIO(bytes_of(build_report(case, report))))
    assert (built.StudyInstanceUID, built.SOPInstanceUID) == (
        "1.02.x",
        build_report(case, report).SOPInstanceUID,
    )
    assert "Cannot be graded | Retake" in words(built) and "Too dark" in words(built)
