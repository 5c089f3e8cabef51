import json
import queue
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, timezone

import pytest
from typer.testing import CliRunner

from edge_agent.cli.gateway import app
from edge_agent.errors import DiascreenError
from edge_agent.gateway import Gateway
from tests.fleet import RunningHub, batch_of, deliver, eventually, graded, ungraded


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with RunningHub(tmp_path_factory.mktemp("fleet") / "hub") as running:
        yield running


@pytest.fixture
def device(hub, tmp_path):
    """A device at a new site, whose gateway's home is `tmp_path`."""
    assert run(tmp_path, "enroll", hub.invite(tmp_path.name, role="gateway")).exit_code == 0
    return hub.new_member(tmp_path.name)


def run(home, *arguments):
    return CliRunner().invoke(app, [*arguments, "--home", str(home)])


def rows(home, *flags):
    outcome = run(home, "results", "--json", *flags)
    assert outcome.exit_code == 0
    return [json.loads(line) for line in outcome.stdout.splitlines()]


@contextmanager
def following(home):
    command = [sys.executable, "-c", "from edge_agent.cli.gateway import main; main()"]
    lines = queue.Queue()
    with subprocess.Popen([*command, "follow", "--json", "--home", home], stdout=subprocess.PIPE) as process:
        reader = threading.Thread(target=lambda: [lines.put(line) for line in process.stdout])
        reader.start()
        try:
            yield lambda: json.loads(lines.get(timeout=30))["scan_id"]
            process.terminate()
            assert process.wait(20) == 0
        finally:
            process.kill()
            reader.join(20)
    assert lines.empty()


def test_results_are_filtered(device, tmp_path):
    deliver(device, batch_of(graded("a", patient_id="007"), graded("b", 3, patient_id="7"), ungraded("c")))
    # Far from UTC, so that an offset that was dropped would show.
    between = datetime.now(timezone(timedelta(hours=9))).isoformat()
    deliver(device, batch_of(graded("d")))

    def found(*flags):
        return "".join(row["scan_id"] for row in rows(tmp_path, *flags))

    assert found() == found("--site", device.site) == found("--since", "2020-01-01T00:00Z") == "abcd"
    assert found("--patient", "007") == "a"
    assert found("--patient", "") == ""
    assert found("--needs-action") == "bc"
    assert found("--since", between) == "d"
    assert run(tmp_path, "results", "--since", "last week").exit_code == 2
    assert "not invited" in str(run(tmp_path, "results", "--site", "another").exception)


def test_an_ungraded_scan_never_looks_healthy(device, tmp_path):
    deliver(device, batch_of(ungraded("a")))
    (row,) = rows(tmp_path)
    assert (row["outcome"], row["referable"], row["grade"]) == ("retake", None, None)
    assert "file" not in row
    assert run(tmp_path, "results").stdout.splitlines()[1].split()[4:] == [
        "retake",
        "-",
        "-",
        "Too",
        "dark.",
        "Retake",
        "it.",
    ]


def test_results_and_follow_go_past_one_page(device, tmp_path):
    names = [f"{number}" for number in range(1100)]
    for start in range(0, len(names), 400):
        deliver(device, batch_of(*map(graded, names[start : start + 400])))
    assert [record.result.scan_id for record in Gateway(tmp_path).results()] == names
    with closing(Gateway(tmp_path).follow()) as records:
        assert [next(records).result.scan_id for _ in names] == names


def test_follow_outlasts_the_hub_and_resumes_where_it_stopped(hub, device, tmp_path):
    def saved():
        return (tmp_path / "follow.json").read_text()

    deliver(device, batch_of(graded("a")))
    with following(tmp_path) as next_scan:
        assert next_scan() == "a"
        hub.stop()
        before = saved()
        hub.start()
        deliver(device, batch_of(graded("b")))
        assert next_scan() == "b"
        eventually(lambda: saved() != before)
    deliver(device, batch_of(graded("c")))
    with following(tmp_path) as next_scan:
        assert next_scan() == "c"


def test_a_record_that_was_not_finished_comes_again(device, tmp_path):
    deliver(device, batch_of(*map(graded, "abc")))
    with closing(Gateway(tmp_path).follow()) as records:
        assert [next(records).result.scan_id for _ in range(2)] == ["a", "b"]
        with pytest.raises(DiascreenError, match="Another `follow`"):
            next(Gateway(tmp_path).follow())
    with closing(Gateway(tmp_path).follow()) as records:
        assert next(records).result.scan_id == "b"


def test_a_home_that_cannot_be_used_says_why(device, tmp_path):
    with pytest.raises(DiascreenError, match="not enrolled"):
        Gateway(tmp_path / "empty")
    with pytest.raises(DiascreenError, match="enrolled as a device"):
        Gateway(device.folder.parent)
    (tmp_path / "follow.json").write_text("{")
    with pytest.raises(DiascreenError, match="damaged"):
        next(Gateway(tmp_path).follow())
