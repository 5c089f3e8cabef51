import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest

from cloud_trainer.data.labels import read_labels
from cloud_trainer.training.answers import REFUSED, Answers
from cloud_trainer.training.evaluate import fair_test
from edge_agent import Screener
from edge_agent.bundle import Bundle
from edge_agent.decision import RETINOPATHY
from tests.commands import command, rows


def answers(patients, truth, decided, score):
    return Answers(RETINOPATHY, 0.9, np.array(list(patients)), *map(np.array, (truth, decided, score)))


def test_figures_match_values_worked_by_hand():
    scans = answers(
        "aabbccdd", [0, 0, 0, 1, 2, 3, 0, 2], [0, 1, 0, REFUSED, 0, 4, 0, 1], [0, 0, 0, 1, 0.2, 1, 0, 0.2]
    )
    figures = scans.figures()
    assert (figures["sensitivity"], figures["specificity"]) == pytest.approx((1 / 3, 4 / 5))
    assert figures["calibration_error"] == pytest.approx(2 * 0.8 / 7)
    visits = scans.by_visit()
    assert visits.truth.tolist() == [0, 1, 3, 2]
    assert visits.decided.tolist() == [1, REFUSED, 4, 1]
    assert visits.score.tolist() == [0, 1, 1, 0.2]


def test_a_refused_photo_does_not_set_the_score_of_a_visit_with_a_finding():
    assert answers("aa", [2, 2], [2, REFUSED], [0.6, 1]).by_visit().score.tolist() == [0.6]


def test_a_test_row_is_left_out_if_its_other_eye_trained_the_model(bundle_file, clinic):
    examples = read_labels([clinic], RETINOPATHY)
    test = [example for example in examples if example.split == "test"]
    other_eye = replace(next(e for e in examples if e.split == "train"), patient=test[0].patient)
    assert fair_test(Bundle.open(bundle_file), [*test, other_eye]) == test[2:]


def test_more_photos_of_the_same_patients_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    columns = np.arange(60).astype(str), np.tile([0, 2], 30), rng.choice([0, 2], 60), rng.random(60)
    once, four_times = (answers(*(c.repeat(n) for c in columns)).intervals()["sensitivity"] for n in (1, 4))
    assert once == pytest.approx(four_times)
    assert once[1] - once[0] == pytest.approx(2 * 1.96 * np.sqrt(0.25 / 30), abs=0.04)


def test_a_few_patients_with_no_mistake_do_not_claim_certainty():
    intervals = answers("aabc", [2, 2, 0, 0], [2, 2, 0, 0], [0.9, 0.9, 0.1, 0.1]).intervals()
    assert intervals["sensitivity"] == intervals["auc"] == pytest.approx([0.025, 1])
    assert intervals["specificity"] == pytest.approx([0.158, 1], abs=0.001)


def test_evaluate_reports_what_a_device_decides(bundle_file, photo_files, tmp_path):
    cv2.imwrite(tmp_path / "black.png", np.zeros((300, 300, 3), np.uint8))
    missed = tmp_path / "<b>missed.jpg"
    missed.write_bytes(photo_files[0].read_bytes())
    lines = [f"{file},{n % 5},p{n}" for n, file in enumerate(photo_files)]
    (tmp_path / "labels.csv").write_text(
        "\n".join(["file,grade,patient", *lines, "black.png,0,=1+1", f"{missed},4,m"])
    )
    Bundle.open(bundle_file).replace(evaluation=None).write(tmp_path / "a.bundle")

    done = command(
        "cloud-trainer", "evaluate", "a.bundle", "labels.csv", "--json", "--out", "b.bundle", cwd=tmp_path
    )

    per_scan, per_visit = rows(done)
    screener = Screener(bundle_file)
    caught = [screener.screen(file).referable for n, file in enumerate([*photo_files, missed]) if n % 5 >= 2]
    assert per_scan["sensitivity"] == per_visit["sensitivity"] == np.mean(caught)
    recorded = Bundle.open(tmp_path / "b.bundle")
    assert (recorded.id, recorded.manifest.evaluation.refused) == (screener.bundle.id, 1)
    folder = tmp_path / "evaluation" / recorded.id
    assert "&lt;b&gt;missed.jpg: proliferative, called" in (folder / "report.html").read_text()
    refused = list(csv.DictReader((folder / "predictions.csv").read_text("utf-8-sig").splitlines()))[-2]
    assert (refused["patient"], refused["outcome"], refused["referable_score"]) == ("'=1+1", "retake", "")


def test_a_model_is_never_judged_on_patients_that_it_learnt_from(bundle_file, clinic, tmp_path):
    lines = [
        line.removesuffix(",train") for line in clinic.read_text().splitlines() if line.endswith(",train")
    ]
    (tmp_path / "seen.csv").write_text(
        "\n".join(["file,grade,patient", *(f"{clinic.parent}/{x}" for x in lines)])
    )
    done = command("cloud-trainer", "evaluate", bundle_file, tmp_path / "seen.csv", code=1)
    assert "trained or tuned on all of these" in done.stderr


def test_evaluate_takes_another_threshold(clinic, bundle_file, tmp_path):
    flags = ("--threshold", "0", "--out", "all.bundle", "--json")
    per_scan, _ = rows(command("cloud-trainer", "evaluate", bundle_file, clinic, *flags, cwd=tmp_path))
    assert (per_scan["sensitivity"], per_scan["specificity"]) == (1, 0)
    assert Bundle.open(tmp_path / "all.bundle").manifest.decision.threshold == 0
