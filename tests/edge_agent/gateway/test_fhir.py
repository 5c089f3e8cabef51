import json
import os
import subprocess
import threading
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from fhir.resources.R4B.bundle import Bundle

from edge_agent.decision import CLASSES
from edge_agent.errors import DiascreenError
from edge_agent.gateway import Gateway, Record
from edge_agent.gateway.fhir import FhirServer, to_fhir
from edge_agent.gateway.fhir.codes import VOCABULARIES
from edge_agent.reads import verdicts
from edge_agent.visits import Visit
from tests.commands import BIN
from tests.edge_agent.gateway.running import rows
from tests.fleet import batch_of, deliver, eventually, graded, read_of, ungraded

NOW = datetime(2026, 3, 2, tzinfo=timezone.utc)


def record(result, read=None):
    return Record(result, read, received_at=NOW, changed_at=NOW)


def resources(bundle):
    Bundle.model_validate_json(text := json.dumps(bundle))
    assert not any(empty in text for empty in ("null", "[]", "{}", '""'))  # which the library lets pass
    names = [entry["fullUrl"] for entry in bundle["entry"]]  # which it does not ask for, though R4 does
    assert len(set(names)) == len(names)
    assert [link["reference"] for link in bundle["entry"][0]["resource"]["result"]] == names[1:]
    return [entry["resource"] for entry in bundle["entry"]]


def codes(concept):
    return [coding["code"] for coding in concept["coding"]]


@pytest.mark.parametrize("task", CLASSES)
def test_every_verdict_is_valid_fhir_and_none_rules_out_an_infarct(task):
    assert list(VOCABULARIES[task].findings) == CLASSES[task].names
    result = graded("a", task=task, site="north", patient_id="<1>", accession="A", eye="left")
    for label, outcome in verdicts(task).items():
        case = record(result, read_of("a", label, task=task))
        for subject in (case, Visit((case,))):
            report, observation = resources(to_fhir(subject))
            assert ("valueCodeableConcept" in observation) == (outcome != "retake")
            assert ("interpretation" in observation) == (outcome in ("refer", "urgent"))
            assert report["result"] == [{"reference": f"urn:uuid:{observation['id']}"}]
            assert task == "retina" or "does not rule out an infarct" in report["conclusion"]


def test_a_photo_has_its_eyes_and_its_grades_codes():
    case = record(graded("a", 3, site="north", patient_id="007", eye="right"))
    report, observation = resources(to_fhir(case, "https://example.org/{site}/mrn"))
    assert codes(observation["code"]) == ["71491-5"]
    assert codes(observation["valueCodeableConcept"]) == ["LA18646-2", "312905005"]
    assert report["subject"]["identifier"] == {"system": "https://example.org/north/mrn", "value": "007"}


def test_a_measurement_has_its_unit():
    case = record(graded("a", task="cardiac-mri", measurements={"lv_ef_percent": 31.5, "lv_edv_ml": 0.0}))
    ejection, volume = resources(to_fhir(case))[1]["component"]
    assert (codes(ejection["code"]), ejection["valueQuantity"]["code"]) == (["10230-1"], "%")
    assert (volume["valueQuantity"]["value"], volume["valueQuantity"]["code"]) == (0, "mL")


def test_an_ungraded_scan_or_an_incomplete_visit_never_looks_healthy():
    for subject in (record(ungraded("a")), Visit((record(graded("a", eye="left")),))):
        report = resources(to_fhir(subject))[0]
        assert report["conclusion"].startswith("No conclusion")
        assert "conclusionCode" not in report


def test_a_report_is_preliminary_then_final_then_amended(device, tmp_path):
    deliver(device, batch_of(graded("a")))
    seen = []
    for label in (None, "mild", "severe"):
        if label:
            Gateway(tmp_path).add_reads([("a", label, "x")])
        (bundle,), (visit,) = rows(tmp_path, "--fhir"), rows(tmp_path, "--fhir", command="visits")
        (status,) = {resource["status"] for resource in resources(bundle) + resources(visit)}
        seen.append(status)
    assert seen == ["preliminary", "final", "amended"]


class Transactions(BaseHTTPRequestHandler):
    """The part of a FHIR server that `follow` uses. It first gives each of the server's `faults`."""

    def do_POST(self):
        bundle = Bundle.model_validate_json(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.faults.pop(0) if self.server.faults else 200
        if self.headers["Authorization"] != "Bearer secret":
            status = 401
        elif status in (200, 504):  # a proxy may time out after the commit
            for entry in bundle.entry:
                self.server.stored[entry.request.url] = entry.resource
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b'{"resourceType": "Bundle", "type": "transaction-response"}')

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Transactions) as running:
        running.stored, running.faults, running.url = {}, [], f"http://127.0.0.1:{running.server_port}/fhir"
        threading.Thread(target=running.serve_forever).start()
        yield running
        running.shutdown()


def test_follow_posts_each_change_in_place_and_skips_none(device, tmp_path, server):
    def statuses():
        return [resource and resource.status for resource in list(server.stored.values())]

    deliver(device, batch_of(graded("a", patient_id="1")))
    command = [BIN / "hospital-gateway", "follow", "--fhir-server", server.url, "--home", tmp_path]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (refused.returncode, "status 401" in refused.stderr) == (1, True)
    server.faults += [503, 504]
    with subprocess.Popen(command, env=os.environ | {"DIASCREEN_FHIR_TOKEN": "secret"}) as follower:
        try:
            eventually(lambda: statuses() == ["preliminary"] * 2, 120)
            Gateway(tmp_path).add_reads([("a", "severe", "x")])
            eventually(lambda: statuses() == ["final"] * 2)
            Gateway(tmp_path).erase(device.site, "1")
            eventually(lambda: statuses() == [None] * 2)
        finally:
            follower.terminate()


def test_a_redirect_is_not_taken_for_a_commit(server):
    server.faults.append(302)
    with pytest.raises(DiascreenError, match="status 302"):
        FhirServer(server.url, "secret").post(to_fhir(record(graded("a"))))


@pytest.mark.parametrize(
    "url",
    ["http://fhir.example.org", "fhir.example.org", "https://a:b@x/", "https://x:y", "", "https://x/a b"],
)
def test_records_go_only_to_a_well_formed_https_url(url):
    with pytest.raises(DiascreenError, match="URL"):
        FhirServer(url)
