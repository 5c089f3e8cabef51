import json
import queue
import shutil
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, timezone

import pytest

from edge_agent.errors import DiascreenError
from edge_agent.gateway import Gateway
from edge_agent.reads import Correction
from tests.edge_agent.gateway.running import rows, run
from tests.fleet import batch_of, deliver, eventually, graded, read_of, ungraded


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
    deliver(device, batch_of(graded("d", accession="A1", picked_for_review=True)))

    def found(*flags):
        return "".join(row["scan_id"] for row in rows(tmp_path, *flags))

    assert found() == found("--site", device.site) == found("--since", "2020-01-01T00:00Z") == "abcd"
    assert found("--patient", "007") == "a"
    assert found("--patient", "") == ""
    assert found("--needs-action") == "bc"
    assert (found("--since", between), found("--until", between)) == ("d", "abc")
    assert (found("--outcome", "retake"), found("--outcome", "routine", "--needs-action")) == ("c", "")
    assert (found("--accession", "A1"), found("--task", "ecg"), found("--to-review")) == ("d", "", "d")
    assert run(tmp_path, "results", "--task", "eye").exit_code == 2
    assert run(tmp_path, "results", "--since", "last week").exit_code == 2
    assert "not invited" in str(run(tmp_path, "results", "--site", "another").exception)


def test_an_ungraded_scan_never_looks_healthy(device, tmp_path):
    deliver(device, batch_of(ungraded("a")))
    (row,) = rows(tmp_path)
    assert (row["outcome"], row["referable"], row["grade"]) == ("retake", None, None)
    assert "file" not in row
    assert run(tmp_path, "results").stdout.splitlines()[1].split()[5:] == [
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


def test_a_home_that_gains_a_site_follows_that_sites_past_too(hub, device, tmp_path):
    def follow(count):
        with closing(Gateway(tmp_path).follow()) as changes:
            return [next(changes).result.scan_id for _ in range(count)]

    other = hub.new_member(f"{device.site}-2")
    deliver(other, batch_of(graded("earlier")))
    deliver(device, batch_of(graded("a"), graded("b")))
    assert follow(2) == ["a", "b"]
    shutil.rmtree(tmp_path / "identity")
    hub.enrol(tmp_path, device.site, other.site, role="gateway")
    assert follow(1) == ["earlier"]


def test_a_home_that_cannot_be_used_says_why(device, tmp_path):
    with pytest.raises(DiascreenError, match="not enrolled"):
        Gateway(tmp_path / "empty")
    with pytest.raises(DiascreenError, match="enrolled as a device"):
        Gateway(device.folder.parent)
    (tmp_path / "follow.json").write_text("{")
    with pytest.raises(DiascreenError, match="damaged"):
        next(Gateway(tmp_path).follow())


def test_visits_are_whole_and_follow_reads_and_corrections(device, tmp_path):
    def visits(*flags):
        found = rows(tmp_path, *flags, command="visits")
        return {"".join(visit["scan_ids"]): visit["outcome"] for visit in found}

    # One morning in Auckland, and two days in UTC.
    morning = datetime(2026, 3, 1, 12, 50, tzinfo=timezone(timedelta(hours=13)))
    deliver(
        device,
        batch_of(
            graded("a", patient_id="1", eye="left", screened_at=morning, picked_for_review=True),
            graded("c", patient_id="2", eye="left", screened_at=morning),
            graded(
                "b", patient_id="1", eye="right", screened_at=morning + timedelta(minutes=20), accession="A"
            ),
            graded("d", patient_id="typo", eye="right", screened_at=morning),
        ),
    )
    assert visits() == {"ab": "routine", "c": "retake", "d": "retake"}
    assert visits("--needs-action") == {"c": "retake", "d": "retake"}
    assert (
        visits("--to-review") == visits("--accession", "A") == visits("--patient", "1") == {"ab": "routine"}
    )
    Gateway(tmp_path).add_reads([("a", "other_disease", "x")])
    assert run(tmp_path, "correct", "d", "--patient", "2").exit_code == 0
    assert visits() == {"ab": "refer", "cd": "routine"}
    assert visits("--to-review") == {}


def test_visits_go_past_one_page_even_an_empty_one(device, tmp_path):
    for start in (0, 300):
        deliver(device, batch_of(*(graded(f"{n}", 4 * (n == 599)) for n in range(start, start + 300))))
    assert len(list(Gateway(tmp_path).visits())) == 600
    assert [visit.cases[0].result.scan_id for visit in Gateway(tmp_path).visits(outcome="urgent")] == ["599"]


def test_a_follower_hears_of_a_missed_disease_a_correction_and_an_erasure(device, tmp_path):
    gateway = Gateway(tmp_path)
    deliver(device, batch_of(graded("a", patient_id="1")))
    with closing(gateway.follow()) as changes:
        assert next(changes).outcome == "routine"
        deliver(device, batch_of(read_of("a", "proliferative")))
        row = next(changes).to_json()
        assert (row["outcome"], row["grade"], row["referable"]) == ("urgent", 4, True)
        assert (row["second_read"]["reader"], row["model_finding"]["grade"]) == ("grader 1", 0)
        gateway.correct("a", patient_id="2", author="clerk")
        record = next(changes)
        assert (record.result.patient_id, record.corrected_by, record.outcome) == ("2", "clerk", "urgent")
        gateway.erase(device.site, "2")
        assert next(changes).to_json().items() >= {"scan_id": "a", "erased": True}.items()


def test_a_resent_read_does_not_undo_a_later_one(device, tmp_path):
    batch = batch_of(graded("a"), read_of("a", "mild"))
    deliver(device, batch)
    Gateway(tmp_path).add_reads([("a", "ungradable", "x")])
    deliver(device, batch)
    (row,) = rows(tmp_path)
    assert (row["status"], row["outcome"], row["referable"], row["label"]) == (
        "ungradable",
        "retake",
        None,
        None,
    )


def test_a_table_that_is_sent_again_does_not_undo_another_readers_later_read(device, tmp_path):
    gateway, first = Gateway(tmp_path), [("a", "mild", "junior")]
    deliver(device, batch_of(graded("a")))
    gateway.add_reads(first)
    deliver(device, batch_of(read_of("a", "proliferative", reader="senior")))
    assert "another reader" in gateway.add_reads(first)[0]
    assert rows(tmp_path)[0]["outcome"] == "urgent"
    for label in ("severe", "moderate", "severe"):  # a reader may go back on their own word
        assert not gateway.add_reads([("a", label, "senior")])
        assert rows(tmp_path)[0]["label"] == label


def test_erasing_an_unknown_patient_says_so(device, tmp_path):
    assert "Check the ID" in run(tmp_path, "erase", "--patient", "nobody", "--yes").stderr


def test_an_erased_patient_leaves_no_trace_and_does_not_come_back(hub, device, tmp_path):
    def correction(scan_id, patient):
        return Correction(scan_id=scan_id, patient_id=patient, accession=None, eye=None, author="x")

    secret = "MRN-to-erase"
    batch = batch_of(
        graded("a", patient_id=secret, accession=secret, features=secret.encode()),
        read_of("a", "mild", reader=secret),
        graded("another's", patient_id=secret),
        correction("another's", "2"),
        correction("not yet sent", secret),
    )
    deliver(device, batch)
    assert run(tmp_path, "erase", "--patient", secret).exit_code == 1  # nobody confirmed it
    assert rows(tmp_path, "--patient", secret, "--yes", command="erase")[0]["erased_scans"] == 2
    for _ in range(2):
        assert not any(secret.encode() in file.read_bytes() for file in hub.home.glob("hub.db*"))
        assert not deliver(device, batch).refused
    deliver(device, batch_of(graded("not yet sent")))
    assert [row["scan_id"] for row in rows(tmp_path)] == ["another's"]


def test_a_gateway_changes_nothing_at_another_site(hub, device, tmp_path):
    other, gateway = hub.new_member(f"{device.site}-2"), Gateway(tmp_path)
    deliver(other, batch_of(graded("a", 3, patient_id="1")))
    deliver(device, batch_of(read_of("a", "mild")))
    assert "no such scan" in gateway.add_reads([("a", "mild", "x")])[0]
    assert gateway.erase(device.site, "1") == 0
    for attempt in (
        lambda: gateway.add_reads([("a", "mild", "x")], other.site),
        lambda: gateway.correct("a", patient_id="2"),
        lambda: gateway.correct("a", patient_id="2", site=other.site),
        lambda: gateway.erase(other.site, "1"),
        lambda: list(gateway.visits(site=other.site)),
    ):
        with pytest.raises(DiascreenError, match=r"not invited|no such scan"):
            attempt()
    assert [(one.outcome, one.result.patient_id) for one in hub.gateway(other.site).results()] == [
        ("refer", "1")
    ]


def test_a_scan_at_two_of_a_gateways_sites_needs_its_site(hub, device):
    other = hub.new_member(f"{device.site}-2")
    for sender in (device, other):
        deliver(sender, batch_of(graded("a")))
    gateway = Gateway(hub.new_member(device.site, other.site, role="gateway").folder.parent)
    assert "--site" in gateway.add_reads([("a", "severe", "x")])[0]
    assert not gateway.add_reads([("a", "severe", "x")], other.site)
    assert [record.outcome for record in gateway.results()] == ["routine", "refer"]
