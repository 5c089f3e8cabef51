import cv2
import numpy as np
import pytest

from edge_agent import Screener
from edge_agent.scans.photo import read_photo
from edge_agent.tasks.ecg.trace import LEADS, ONSET
from tests.commands import command, rows
from tests.hearts import encoded, printout


@pytest.fixture(scope="module")
def screener():
    return Screener("ecg")


def tilted(page, degrees):
    page = cv2.copyMakeBorder(page, 50, 50, 50, 50, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    turn = cv2.getRotationMatrix2D((page.shape[1] / 2, page.shape[0] / 2), degrees, 1)
    return cv2.warpAffine(page, turn, page.shape[1::-1], borderValue=(255, 255, 255))


@pytest.mark.parametrize(
    "copy",
    [
        lambda page: page,
        lambda page: tilted(page, 3),
        lambda page: cv2.cvtColor(page, cv2.COLOR_RGB2GRAY),
        lambda page: np.rot90(page),
        lambda page: np.rot90(cv2.resize(page, None, fx=2.5, fy=2.5), 2),
    ],
    ids=["as printed", "tilted", "grey", "sideways", "large and upside down"],
)
def test_the_trace_is_read_back_from_the_page(screener, copy):
    trace = screener.task.prepare(encoded(copy(printout("mi", rate=75)))).trace
    assert np.median(np.diff(trace.peaks)) == pytest.approx(80, abs=1)
    assert trace.beats[LEADS.index("V5")].max() == pytest.approx(13, abs=2.5)
    raised = trace.beats[:, ONSET + 16] > 2.5
    assert [lead for lead, up in zip(LEADS, raised, strict=True) if up] == ["V1", "V2", "V3", "V4"]


def test_an_infarct_is_urgent_and_none_is_ever_ruled_out(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(printout("mi")))
    done = command(
        "edge-agent", "predict", tmp_path, "--task", "ecg", "--json", "--heatmap", tmp_path / "out"
    )
    (result,) = rows(done)
    assert (result["label"], result["outcome"], result["grade"]) == ("mi", "urgent", None)
    assert "No result here rules out" in done.stderr and cv2.imread(result["heatmap"]) is not None


def test_the_printed_text_changes_nothing(screener):
    page = printout()
    painted = page.copy()
    painted[:120] = 255
    assert screener.screen(encoded(painted)).features == screener.screen(encoded(page)).features is not None


def without_a_lead():
    page = printout()
    page[300:460, 600:800] = 255
    return page


@pytest.mark.parametrize(
    "page",
    [
        lambda: printout(columns=2),
        lambda: printout(gain=0.5),
        lambda: printout()[:, ::-1],
        lambda: printout()[:560],
        lambda: cv2.resize(printout(), None, fx=0.4, fy=0.4, interpolation=cv2.INTER_AREA),
        without_a_lead,
        lambda: printout(flat=LEADS.index("V2")),
        lambda: np.full((1, 3000, 3), 255, np.uint8),
        lambda: np.random.default_rng(0).integers(0, 256, (600, 900, 3), np.uint8),
    ],
    ids=["two columns", "half gain", "mirrored", "cut", "tiny", "a lead missing", "flat", "a line", "noise"],
)
def test_another_layout_or_a_damaged_page_is_ungradable(screener, page):
    assert screener.screen(encoded(page())).status == "ungradable"


def test_a_real_printout_gives_the_same_finding_when_tilted_and_grey(screener, data):
    for file in (data / "ecg" / "printer").iterdir():
        copy = cv2.cvtColor(tilted(read_photo(file.read_bytes(), 2000)[0], -2), cv2.COLOR_RGB2GRAY)
        assert screener.screen(encoded(copy, ".jpg")).label == screener.screen(file).label is not None
