"""The dashboard in Chromium, on a real hub."""

import re

import pytest

from cloud_trainer.hub.home import Hub
from tests.browser import Tab
from tests.cloud_trainer.hub.dashboard.clinics import FIRST, HOSTILE, SECRET, TUNED, populate
from tests.commands import command
from tests.fleet import RunningHub

PASSWORD = "a long password"


@pytest.fixture(scope="module")
def tab(browser, tmp_path_factory):
    with RunningHub(tmp_path_factory.mktemp("dashboard") / "hub", "--web-port", "0") as hub:
        tab = Tab(browser, re.search(r"Dashboard at (http://127\.0\.0\.1:\d+)", hub.log.read_text())[1])
        command("cloud-trainer", "login", "ada", "--home", hub.home, input=f"{PASSWORD}\n")
        tab.open("/devices")
        tab.find("[name=name]").send_keys("ada")
        tab.find("[name=password]").send_keys(f"{PASSWORD}\n")
        tab.shows("No site yet")
        with Hub(hub.home) as state:
            populate(state)
        yield tab
    assert hub.process.returncode == 0
    assert "Traceback" not in hub.log.read_text()


def places(tab, selector):
    """How high each mark is drawn, as a share of its plot."""
    script = """return [...document.querySelectorAll(arguments[0])].map(mark => {
        const box = mark.getBBox(), height = mark.ownerSVGElement.clientHeight;
        return [1 - (box.y + box.height) / height, 1 - box.y / height]})"""
    return tab.browser.execute_script(script, selector)


def test_the_overview_says_what_needs_attention(tab):
    tab.open("/")
    short, drift, held = tab.text("#attention p").splitlines()
    assert short.startswith(f"south: the sensitivity of {FIRST.id} is 50% (") and "required 90%" in short
    assert re.match(r"Drift on north-\w+: \d+% of retina scans unfamiliar", drift)
    assert held == "Approve or decline release 5 for south. It refers fewer patients."
    assert tab.text(".tiles b").splitlines() == ["2 of 3", "143", "1", "1"]
    assert re.search(r"south-\w+\s+140\s+north-\w+\s+3\s", tab.text("#queues"))


def test_a_site_without_reads_is_not_shown_as_accurate(tab):
    tab.open("/")
    assert tab.text("#sites tr:nth-child(2)").count("not measured") == 2
    tab.open("/sites/eastern")
    assert not places(tab, ".accuracy .plot circle")
    assert tab.browser.page_source.count(">Not measured<") == 2


def test_a_site_plots_each_months_estimate_and_the_drift_behind_its_fall(tab):
    tab.open("/sites/north")
    marks = places(tab, ".accuracy figure:first-child circle")
    assert [sum(mark) / 2 for mark in marks] == pytest.approx([0.9, 0.6, 0.6, 0.925], abs=0.01)
    # Clopper and Pearson's, for 24 of 40.
    assert places(tab, ".accuracy figure:first-child .interval")[1] == pytest.approx([0.433, 0.751], abs=0.02)
    assert places(tab, ".accuracy .plot .rule")[0] == pytest.approx([0.9, 0.9], abs=0.01)
    assert tab.text(".accuracy .key").split() == [FIRST.id, TUNED.id, "required"]
    assert places(tab, ".drift figure:first-child .alert circle")[0][0] > 0.8


def test_a_release_shows_its_state_provenance_and_shadow_reports(tab):
    tab.open("/releases")
    assert tab.text("#releases .badge").splitlines() == ["held", "live", "rolled back", "live", "live"]
    tab.find(".lanes [href='/releases/2'] text").click()
    tab.shows("Release 2", "h1")
    assert re.search(r"Before\s+60%\s+This release\s+92%", tab.text("#comparison"))
    assert re.search(r"Newly referred\s+9\s+Newly routine\s+1\s", tab.text("#trials"))
    assert re.search(r"reads\s+160.*seed\s+7", tab.text("#provenance"), re.DOTALL)
    tab.open("/releases?before=3")
    assert tab.text("#releases td:first-child").splitlines() == ["Release 2", "Release 1"]


def test_no_page_names_a_patient_runs_a_devices_text_or_overflows_a_phone(tab):
    tab.browser.get_log("browser")
    tab.browser.set_window_size(500, 900)
    for path in ("", "devices", "sites/north", "sites/south", "releases", "releases/1", "releases/4"):
        tab.open(f"/{path}")
        assert SECRET not in tab.browser.page_source and '<img src="x"' not in tab.browser.page_source
        assert tab.browser.execute_script("return document.documentElement.scrollWidth <= innerWidth"), path
    assert HOSTILE in tab.text(".notice")
    assert tab.browser.get_log("browser") == []
    tab.browser.set_window_size(1280, 900)
