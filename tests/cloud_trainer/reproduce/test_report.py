import json
import math

import pytest

from cloud_trainer.reproduce import reproduce
from cloud_trainer.reproduce.report import Claim, Report, Table, Trial, beats, reaches, spread
from edge_agent.errors import DiascreenError
from tests.commands import command


def test_a_figure_is_shown_with_its_spread():
    assert spread([0.1, 0.2, 0.3], ".0%") == "20% ± 10%"
    assert spread([1, 2, 3, 4, 50], "g", "median") == "3 [2, 4]"
    assert spread([0.5]) == "0.500"


def test_a_claimed_figure_is_reached_missed_or_lost_in_noise():
    # Mean 2, standard error 0.577, and t = 4.30 for two degrees of freedom: the margin is 2.48.
    assert [reaches([1, 2, 3], claimed) for claimed in (2, 4.4, 4.6)] == ["holds", "unclear", "does not hold"]


def test_a_control_is_beaten_seed_by_seed():
    control = [10, 50, 90]
    assert beats([11, 51.1, 90.9], control) == "holds"
    assert beats([9, 49.1, 88.9], control) == "does not hold"
    assert beats([15, 46, 92], control) == "unclear"
    assert beats(control, control) == "does not hold"
    assert beats([99], [1]) == "unclear"


def test_a_report_is_written_as_markdown_and_strict_json(tmp_path):
    table = Table("Errors", {"ours": {"clean": [1.0], "noisy": [math.inf]}, "theirs": {"noisy": [3.0]}}, "g")
    Report("One run.", [table], [Claim("It errs less", "1", "3", "holds")]).write(tmp_path)
    assert "| theirs |       | 3     |" in (tmp_path / "report.md").read_text("utf-8")
    records = [json.loads(line) for line in (tmp_path / "report.jsonl").read_text().splitlines()]
    assert [each["runs"] for each in records if each["kind"] == "figure"] == [[1], [None], [3]]
    assert records[-1]["verdict"] == "holds"


def test_missing_data_is_named_with_its_source(tmp_path):
    (tmp_path / "b").mkdir()
    assert Trial(tmp_path, tmp_path).find("a", "b", source="there") == tmp_path / "b"
    for data in (None, tmp_path):
        with pytest.raises(DiascreenError, match=r"holds a\. Get it from there"):
            Trial(tmp_path, data).find("a", source="there")


def test_an_unknown_experiment_is_refused_with_the_choices(tmp_path):
    assert "glucose" in command("cloud-trainer", "reproduce", "nothing", code=2).stderr
    with pytest.raises(DiascreenError, match="glucose"):
        reproduce("nothing", Trial(tmp_path))
