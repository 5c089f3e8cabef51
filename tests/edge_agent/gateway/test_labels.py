import pytest

from edge_agent.errors import DiascreenError
from edge_agent.gateway.labels import read_labels
from tests import commands
from tests.edge_agent.gateway.running import rows, run
from tests.fleet import batch_of, deliver, graded, ungraded


def table(folder, text):
    (file := folder / "labels.csv").write_text(text)
    return file


def test_sound_rows_are_recorded_once_and_the_others_are_named(device, tmp_path):
    deliver(device, batch_of(*map(graded, "abcd"), ungraded("e", task="ecg"), ungraded("f", task="ecg")))
    file = table(
        tmp_path, "Scan ID;Label;Reader\na;3,0;R1\nb;Other disease;\nc;;\nd;7;\ne;Post-MI;\nf;2;\nz;0;\n"
    )
    outcome = run(tmp_path, "label", file, "--reader", "R2", "--json")
    assert outcome.exit_code == 1
    statuses = [line["status"] for line in commands.rows(outcome)]
    assert statuses == ["recorded", "recorded", "skipped", "refused", "recorded", "refused", "refused"]
    assert "line 7: a read of ecg is one of normal" in outcome.stderr
    before = rows(tmp_path)
    reads = {
        row["scan_id"]: (row["label"], row["second_read"]["reader"]) for row in before if row["second_read"]
    }
    assert reads == {"a": ("severe", "R1"), "b": ("other_disease", "R2"), "e": ("post_mi", "R2")}
    run(tmp_path, "label", file, "--reader", "R2")
    assert rows(tmp_path) == before


def test_a_read_that_names_nobody_is_the_gateways(device, tmp_path):
    deliver(device, batch_of(graded("a")))
    assert run(tmp_path, "label", table(tmp_path, "scan_id,grade\na,2\n")).exit_code == 0
    assert rows(tmp_path)[0]["second_read"]["reader"].startswith("gateway-")


@pytest.mark.parametrize("lines", ["a,-1,", "a,2+,", "a,2.5,", "a,,mild?", "a,3,mild", "a,1,\na,2,", ",1,"])
def test_a_doubtful_verdict_is_never_guessed(tmp_path, lines):
    assert {line.status for line in read_labels(table(tmp_path, f"scan_id,grade,label\n{lines}\n"))} == {
        "refused"
    }


@pytest.mark.parametrize(
    ("column", "other", "status"),
    [("label", 0, "refused"), ("label", 2, "recorded"), ("grade", 0, "recorded")],
)
def test_a_yes_or_no_label_is_not_taken_for_a_mild_grade(tmp_path, column, other, status):
    lines = read_labels(table(tmp_path, f"scan_id,{column}\na,1\nb,{other}\n"))
    assert [line.status for line in lines] == [status, "recorded"]


def test_a_table_with_no_verdicts_is_an_error(tmp_path):
    with pytest.raises(DiascreenError, match="'grade' or a 'label'"):
        read_labels(table(tmp_path, "scan_id,comment\na,fine\n"))
