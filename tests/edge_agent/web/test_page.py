"""The operator's page in Chromium, on a real agent."""

import base64
import shutil
import subprocess

import pytest
from fhir.resources.R4B.bundle import Bundle
from selenium.webdriver.support.select import Select

from tests import hearts
from tests.browser import Tab
from tests.commands import command, rows, system_program
from tests.edge_agent.agents import Agent
from tests.fleet import RunningHub, eventually

PASSWORD = "a long password"


class Page(Tab):
    def __init__(self, browser, agent):
        super().__init__(browser, agent.ready().page)
        self.agent = agent


@pytest.fixture
def page(browser, tmp_path, bundle_file):
    with Agent(
        tmp_path, "--model", bundle_file, settings="review_share = 1\nsettle_seconds = 0.1\n"
    ) as agent:
        yield Page(browser, agent)
        browser.get("about:blank")
    assert "Traceback" not in agent.log.read_text()


def test_a_day_at_the_clinic(page, photo_files):
    agent, hostile = page.agent, "<img src=x onerror=alert(1)>&'\""
    page.open("/")
    page.shows("No scan has arrived")

    # Scans appear with no reload, and a bad one says what to do.
    (agent.camera / "17_os.jpg").write_text("not a photo")
    page.shows("Export", "#latest .banner.retake")
    shutil.copy(photo_files[0], agent.camera / "17_os.jpg")
    page.has_loaded("#latest img")
    page.shows("Incomplete", "#latest .banner")

    # A scan with no patient waits, and what is being typed outlasts another's arrival.
    shutil.copy(photo_files[5], agent.camera / "IMG0001.jpg")
    page.open("/unassigned")
    page.shows("IMG0001.jpg")
    page.find("[name=patient_id]").send_keys(hostile)
    Select(page.find("[name=eye]")).select_by_value("right")
    shutil.copy(photo_files[6], agent.camera / "IMG0002.jpg")
    page.shows("IMG0002.jpg")
    page.click(".entry:last-child button")
    agent.reaches(unassigned=1)
    [moved] = [case.result for case in agent.cases() if case.result.patient_id == hostile]

    # The wrong patient is corrected, which joins the scan to the right visit.
    page.open(f"/visits/{moved.scan_id}")
    assert page.text("h1") == f"Patient {hostile}"
    page.find("summary").click()
    page.find("[name=patient_id]").clear()
    page.find("[name=patient_id]").send_keys("17\n")
    page.shows("Patient 17", "h1")
    page.shows("Left eye\nLeft eye\nRight eye", ".scan h2")
    page.has_loaded("img.heatmap, img.picture")
    assert base64.b64decode(page.browser.print_page()).startswith(b"%PDF")

    # The grader sees no answer, and no patient by which to look one up.
    page.open("/review")
    assert not page.text("main .badge") and "Patient" not in page.text()
    page.click("#heading .button")
    page.has_loaded("img.full")
    assert not page.text("main .badge, :checked") and "heatmap" not in page.browser.page_source
    page.click("[value=proliferative]")
    page.find("[name=reader]").send_keys("grader-1\n")
    agent.reaches(to_review=2, urgent=1)
    eventually(lambda: page.browser.execute_script("return document.forms[0]?.reader.value") == "grader-1")

    # The read supersedes the model, and its alert outlasts a restart.
    page.open("/")
    page.shows("Urgent: Patient 17", ".alert")
    assert page.browser.get_log("browser") == []
    assert agent.stop() == 0
    page.shows("lost touch")
    agent.start()
    eventually(lambda: agent.log.read_text().count("is running") == 2, 120)
    page.url = agent.ready().page
    page.open("/")
    page.click(".alert button")
    eventually(lambda: page.text("#visits") and not page.text(".alert"))
    assert "Urgent" in page.text("#visits .badge")
    page.open("/device")
    page.shows(agent.status().model)


@pytest.mark.timeout(600)
def test_each_heart_task_reaches_the_page_the_gateway_and_fhir(
    browser, tmp_path, bundle_file, mri, photo_files
):
    flags = ("--model", bundle_file, "--model", mri / "mri.bundle", "--dicom-port", 0, "--uplink", "grpc")
    agent = Agent(tmp_path, *flags, settings="review_share = 1\nsettle_seconds = 0.1\n")
    with RunningHub(tmp_path / "hub") as hub:
        hub.enrol(agent.home, "north")
        gateway = hub.new_member("north", role="gateway").folder.parent
        with agent:
            page = Page(browser, agent)
            shutil.copy(photo_files[0], agent.camera / "P7_l.jpg")
            (agent.camera / "ecg").mkdir()
            (agent.camera / "ecg/P7_rest.png").write_bytes(hearts.encoded(hearts.printout()))
            (agent.camera / "day.csv").write_text(
                f"patient,{hearts.HEADER}\nP7,{hearts.ILL}\nP8,{hearts.WELL}\n"
            )
            series = hearts.write_series(tmp_path / "series", hearts.phantom("DCM", 99)[0])
            storescu = system_program("dcmdump").replace("dcmdump", "storescu")
            subprocess.run([storescu, *agent.status().dicom.split(":"), *series], check=True, timeout=120)
            agent.reaches(results=5, pending=0)
            found = {
                case.result.task: case.result for case in agent.cases() if case.result.patient_id == "P7"
            }
            for task, words, label in (
                ("heart-risk", "among people sent for angiography", "coronary_disease"),
                ("cardiac-mri", "LV ejection fraction", "hypertrophic_cardiomyopathy"),
                ("ecg", "No result here rules out a heart attack", "mi"),
            ):
                page.open(f"/visits/{found[task].scan_id}")
                page.has_loaded("img.heatmap")
                assert words in page.text() and page.text(".scan h2").count("\n") == 0
                page.open(f"/review/{found[task].scan_id}")
                page.has_loaded(".reading img")
                page.click(f"[value={label}]")
                page.find("[name=reader]").send_keys("grader-1\n")
                eventually(lambda task=task: any(c.read and c.read.task == task for c in agent.cases()))
            page.open("/")
            page.shows("ECG", ".alert")
            agent.reaches(pending=0)
            browser.get("about:blank")
        bundles = rows(command("hospital-gateway", "visits", "--patient", "P7", "--fhir", "--home", gateway))
    reports = [Bundle.model_validate(bundle).entry for bundle in bundles]
    findings = {
        observation.resource.valueCodeableConcept.text: observation.resource for _, observation in reports
    }
    assert len(findings) == 4 and "Pattern of myocardial infarction" in findings
    assert "sent for angiography" in findings["Estimate over the referral threshold"].code.text
    measured = findings["Pattern of hypertrophic cardiomyopathy"].component
    assert found["cardiac-mri"].measurements["lv_ef_percent"] in [
        pytest.approx(float(part.valueQuantity.value)) for part in measured
    ]
    assert "Traceback" not in agent.log.read_text()


def test_one_command_puts_the_running_page_behind_a_login_over_tls(page, photo_files):
    agent = page.agent
    shutil.copy(photo_files[0], agent.camera / "17_os.jpg")
    command("edge-agent", "login", "grader-2", "--home", agent.home, input=f"{PASSWORD}\n")
    eventually(lambda: agent.status().page.startswith("https://"))
    page.url = page.url.replace("http:", "https:")
    agent.reaches(results=1)

    page.open("/review")
    for password, then in (("a wrong password", "is wrong"), (PASSWORD, "Patient 17")):
        page.find("[name=name]").send_keys("grader-2")
        page.find("[name=password]").send_keys(f"{password}\n")
        page.shows(then)
    page.open(f"/review/{agent.cases()[0].result.scan_id}")
    page.click("[value=other_disease]")
    page.click("main button")
    page.shows("No scan waits")
    assert (agent.cases()[0].read.reader, agent.cases()[0].outcome) == ("grader-2", "refer")

    page.click(".user button")
    page.shows("Sign in", "h1")
    command("edge-agent", "login", "grader-2", "--remove", "--home", agent.home)
    eventually(lambda: agent.status().page.startswith("http://127.0.0.1:"))
