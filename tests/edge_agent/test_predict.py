import shutil

import cv2
import numpy as np
import pytest

from edge_agent import Result, Screener, Subject
from edge_agent.decision import RETINOPATHY
from tests.commands import command, rows

FINDING = ("label", "grade", "probabilities", "referable", "referable_score")


def test_bad_files_are_rejected_and_the_rest_go_on(photo_files, tmp_path):
    shutil.copy(photo_files[3], tmp_path / "é whole")
    (tmp_path / "cut.jpg").write_bytes(photo_files[0].read_bytes()[:9000])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "notes.jpg").write_text("not a photo")
    (tmp_path / "Thumbs.db").touch()

    *bad, good, lost = rows(
        command("edge-agent", "predict", tmp_path, tmp_path / "lost.jpg", "--json", code=1)
    )

    assert (good["status"], good["referable"]) == ("ok", True)
    assert good["runtime"] in ("onnxruntime-cpu-int8", "onnxruntime-cpu-fp32")  # as the processor allows
    assert sum(good["probabilities"].values()) == pytest.approx(1, abs=1e-5)
    for row, cause in zip([*bad, lost], ["cut short", "empty", "not a JPEG", "No such file"], strict=True):
        assert (row["status"], row["outcome"]) == ("rejected", "retake") and cause in row["reason"]
        assert [row[name] for name in FINDING] == [None] * len(FINDING)


def test_a_file_name_cannot_drive_the_terminal(photo_files, tmp_path):
    shutil.copy(photo_files[0], tmp_path / "\x1b[2J\udcff.jpg")
    done = command("edge-agent", "predict", tmp_path)
    assert "\x1b" not in done.stdout and "routine" in done.stdout
    assert "not a cleared medical device" in done.stderr


def test_a_missing_model_and_an_empty_folder_are_clear_errors(tmp_path):
    assert "neither a bundle" in command("edge-agent", "predict", tmp_path, "--model", "nope", code=1).stderr
    assert "no files" in command("edge-agent", "predict", tmp_path, code=1).stderr


def test_the_heatmap_glows_on_the_lesions(fundus, tmp_path):
    for x, y in np.random.default_rng(0).integers(-30, 30, (25, 2)).tolist():
        cv2.circle(fundus, (330 + x, 150 + y), 3, (250, 220, 110) if x % 2 else (110, 20, 15), -1)
    cv2.imwrite(tmp_path / "eye.png", fundus[..., ::-1])
    (row,) = rows(
        command("edge-agent", "predict", tmp_path / "eye.png", "--heatmap", tmp_path / "maps", "--json")
    )
    blue = cv2.blur(
        cv2.resize(cv2.imread(row["heatmap"]), (512, 512))[..., 0] - fundus[..., 2].astype(float), (31, 31)
    )
    y, x = np.unravel_index(blue.argmax(), blue.shape)
    assert np.hypot(x - 330, y - 150) < 50


def test_a_scan_is_known_by_its_task_patient_and_content(bundle_file, photo_files):
    screener, photo = Screener(bundle_file), photo_files[0]
    assert screener.screen(photo).scan_id == screener.screen(photo.read_bytes()).scan_id
    others = [
        screener.screen(photo, Subject(patient_id="7")),
        screener.screen(photo_files[1]),
        screener.screen(photo),
    ]
    assert len({result.scan_id for result in others}) == 3


@pytest.mark.parametrize(("threshold", "grade"), [(0.3, 3), (0.5, 0)])
def test_the_grade_lies_on_the_decided_side(threshold, grade):
    assert RETINOPATHY.decide([0.5, 0.1, 0.1, 0.2, 0.1], threshold, [0] * 5) == grade


def test_an_unread_scan_cannot_be_made_to_look_healthy():
    with pytest.raises(ValueError, match="not graded"):
        Result(
            scan_id="a",
            task="retina",
            status="rejected",
            outcome="routine",
            reason="cut",
            model="m",
            runtime="r",
        )
