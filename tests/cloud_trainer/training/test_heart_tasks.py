"""Each heart task, from labels to a bundle to results, on synthetic patients."""

import cv2
import numpy as np
import pytest

from cloud_trainer.data.labels import read_labels
from cloud_trainer.training.tasks import TRAINERS, load_recipe
from cloud_trainer.training.train import train
from cloud_trainer.training.tune import tune_bundle
from edge_agent import DiascreenError, Screener
from edge_agent.bundle import BACKBONE, Bundle
from edge_agent.decision import CLASSES
from edge_agent.tasks import TASKS
from tests import hearts
from tests.commands import command, rows
from tests.conftest import ROOT


@pytest.fixture(scope="module")
def screener(mri):
    return Screener(mri / "mri.bundle")


def test_every_task_is_known_on_both_sides_and_has_a_recipe():
    assert {name: entry.task.classes for name, entry in TASKS.items()} == CLASSES
    assert (
        {load_recipe(file, None).task for file in (ROOT / "recipes").glob("*.toml")}
        == set(TRAINERS)
        == set(TASKS)
    )


def test_a_heart_is_measured_and_outlined(mri, tmp_path):
    images, masks = hearts.phantom("DCM", 99)
    hearts.write_pair(tmp_path, "new", images)
    flags = ["--model", mri / "mri.bundle", "--json", "--heatmap", tmp_path / "out"]
    (result,) = rows(command("edge-agent", "predict", tmp_path, *flags))
    full, empty = (masks == 3).sum(axis=(1, 2, 3)) * hearts.PIXEL_MM**2 * hearts.SLICE_MM / 1000
    assert (result["label"], result["outcome"]) == ("dilated_cardiomyopathy", "refer")
    assert result["measurements"]["lv_edv_ml"] == pytest.approx(full, rel=0.1)
    assert result["measurements"]["lv_ef_percent"] == pytest.approx(100 * (1 - empty / full), abs=4)
    assert (np.ptp(cv2.imread(result["heatmap"]), axis=2) > 100).mean() > 0.005


def test_a_cine_series_off_centre_and_turned_measures_as_its_pair_does(screener, tmp_path):
    images = hearts.phantom("NOR", 99, (0.4, 0.7, 1, 0.7, 0.4, 0.2, 0, 0.2))[0]
    (expected,) = screener.screen_all(hearts.write_pair(tmp_path, "pair", images[[6, 2]]))
    moved = np.pad(
        np.rot90(images[:, ::-1], axes=(2, 3)), [(0, 0), (0, 0), (70, 0), (0, 60)], constant_values=80
    )
    hearts.write_series(tmp_path / "series", moved, PatientSize=1.8, PatientWeight=80)
    result = screener.screen(tmp_path / "series")
    assert (result.patient_id, result.measurements["body_area_m2"]) == ("P7", 2)
    for name in ("lv_edv_ml", "lv_ef_percent", "lv_mass_g"):
        assert result.measurements[name] == pytest.approx(expected.measurements[name], rel=0.1)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda images: images[::-1],
        lambda images: images[:, :5],
        lambda images: np.concatenate([images[:, :1] % 20 + 60, images[:, :5]], axis=1),
        lambda _: hearts.phantom("DCM")[0][:, 3:],
        lambda _: hearts.phantom(squeezes=np.linspace(0, 0.6, 8))[0],
        lambda images: images[..., :52],
        lambda images: images * (np.arange(8) != 3)[:, None, None].astype(np.int16),
        lambda images: np.random.default_rng(0).integers(0, 900, images.shape, np.int16),
    ],
    ids=["phases swapped", "no apex", "above the base, and no apex", "no base", "part of a beat", "cut off",
         "a blank slice", "noise"],
)  # fmt: skip
def test_what_is_not_a_whole_heart_is_not_measured(screener, tmp_path, spoil):
    result = screener.screen(hearts.write_nifti(tmp_path / "a.nii", spoil(hearts.phantom()[0])))
    assert (result.status, result.measurements) == ("ungradable", None)


def test_a_scan_of_the_wrong_kind_is_never_ok(mri, screener, bundle_file, photo_files):
    scans = {
        "retina": photo_files[0].read_bytes(),
        "ecg": hearts.encoded(hearts.printout()),
        "cardiac-mri": next(screener.scans(mri.glob("0_e*"))).read_bytes(),
        "heart-risk": f"{hearts.HEADER}\n{hearts.WELL}".encode(),
    }
    for each in (Screener(bundle_file), Screener("ecg"), screener, Screener("heart-risk")):
        graded = [task for task, scan in scans.items() if each.screen(scan).status == "ok"]
        assert graded == [each.bundle.manifest.task]


def test_mri_is_evaluated_on_the_patients_left_out(mri, tmp_path):
    done = command(
        "cloud-trainer", "evaluate", mri / "mri.bundle", mri / "labels.csv", "--json", "--report", tmp_path
    )
    assert (rows(done)[0]["scans"], rows(done)[0]["refused"]) == (5, 0)


def test_with_no_mri_model_the_error_says_how_to_train_one():
    with pytest.raises(DiascreenError, match=r"cloud-trainer train .* --task cardiac-mri"):
        Bundle.open("cardiac-mri")


def test_an_iscnn_learns_printouts(tmp_path):
    lines = ["file,label,patient"]
    for number, label in enumerate(CLASSES["ecg"].names * 7):
        (tmp_path / f"{number}.png").write_bytes(hearts.encoded(hearts.printout(label, number)))
        lines.append(f"{number}.png,{label},{number}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    recipe = load_recipe(None, "ecg", backbone="iscnn-3", blocks=[1, 1], epochs=1)
    tuned = train(read_labels([tmp_path / "labels.csv"], CLASSES["ecg"]), recipe, tmp_path / "checkpoint")
    assert tuned.after["auc"] > 0.9


def test_clinical_values_train_and_tune_with_no_backbone(tmp_path):
    def clinic(name, seed):
        rng, lines = np.random.default_rng(seed), [f"patient,{hearts.HEADER},num"]
        for number in range(80):
            own, other = (row.split(",") for row in (hearts.WELL, hearts.ILL)[:: -1 if number % 2 else 1])
            lines.append(
                f"{name}{number},{','.join(np.where(rng.random(13) < 0.8, own, other))},{number % 2 * 3}"
            )
        (tmp_path / name).write_text("\n".join(lines))
        return read_labels([tmp_path / name], CLASSES["heart-risk"])

    trained = train(clinic("a", 0), load_recipe(None, "heart-risk"), tmp_path / "checkpoint")
    tuned = tune_bundle(trained.bundle, clinic("b", 1), None, 0)
    assert BACKBONE not in tuned.bundle.parts and tuned.bundle.backbone_id == trained.bundle.backbone_id
    assert min(trained.after["auc"], tuned.after["auc"]) > 0.9
