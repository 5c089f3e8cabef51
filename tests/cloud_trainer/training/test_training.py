import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from cloud_trainer.data.labels import read_labels
from cloud_trainer.data.photos import Photos
from cloud_trainer.data.splits import FITTED, mark, marks, seen_by, split_by_patient
from cloud_trainer.demo.synthetic import paint_clinic
from cloud_trainer.heads import BASES
from cloud_trainer.heads.bundling import head_of
from cloud_trainer.networks import TRUNKS, Backbone, DenseNet
from cloud_trainer.networks.weights import bundle_weights
from cloud_trainer.training.checkpoint import Checkpoint
from cloud_trainer.training.export import export
from cloud_trainer.training.finetune import Learner, finetune
from cloud_trainer.training.train import train
from cloud_trainer.training.tune import tune_bundle
from edge_agent import Screener
from edge_agent.bundle import BACKBONE, HEAD, Bundle
from edge_agent.decision import RETINOPATHY
from edge_agent.errors import BundleError, DiascreenError
from tests.commands import command, rows


@pytest.fixture(scope="module")
def examples(clinic):
    return read_labels([clinic], RETINOPATHY)


@pytest.mark.parametrize(
    ("backbone", "head"), [(name, [*BASES][n % len(BASES)]) for n, name in enumerate(TRUNKS)]
)
def test_every_backbone_fine_tunes_and_exports(examples, tiny_recipe, tmp_path, backbone, head):
    recipe = tiny_recipe.model_copy(update={"backbone": backbone, "head": head, "epochs": 1, "size": 96})
    tuned = train(examples, recipe, tmp_path / "checkpoint")
    assert tuned.bundle.manifest.evaluation.auc == tuned.after["auc"] > 0.8
    assert seen_by(tuned.bundle) == marks(e for e in examples if e.split != "test")
    assert str(Path(torch.__file__).parent).encode() not in tuned.bundle.parts[BACKBONE]


def test_training_goes_on_from_a_bundle_with_its_shape_and_what_it_saw(
    examples, tiny_recipe, bundle_file, tmp_path
):
    recipe = tiny_recipe.model_copy(update={"weights": str(bundle_file), "seed": 5, "blocks": None})
    old, dropped = Bundle.open(bundle_file), split_by_patient(examples, RETINOPATHY, 0.15, 0).fit[0]
    new = train([example for example in examples if example is not dropped], recipe, tmp_path / "c").bundle
    assert new.manifest.training["recipe"]["blocks"] == [1, 1]
    assert seen_by(old) <= seen_by(new) and mark(dropped.file) in seen_by(new, FITTED)
    parent, child = bundle_weights(old), bundle_weights(new)
    for name, tensor in DenseNet([1, 1]).named_parameters():
        assert child[name].shape == tensor.shape and torch.equal(child[name], parent[name])


@pytest.mark.parametrize("seed", [1, 2])
def test_a_parents_training_patients_neither_test_nor_tune_its_child(examples, bundle_file, seed):
    first = split_by_patient(examples, RETINOPATHY, 0.15, 0)
    unmarked = [replace(example, split="") for example in examples]
    again = split_by_patient(unmarked, RETINOPATHY, 0.15, seed, Bundle.open(bundle_file))
    assert marks(again.test) <= marks(first.test)
    assert marks(again.tuning) <= marks(first.test + first.tuning)


def test_tuning_passes_over_the_patients_that_trained_the_bundle(examples, bundle_file):
    bundle, first = Bundle.open(bundle_file), split_by_patient(examples, RETINOPATHY, 0.15, 0)
    assert tune_bundle(bundle, examples, 0.95, 0).bundle.id == (
        tune_bundle(bundle, first.tuning + first.test, 0.95, 0).bundle.id
    )
    with pytest.raises(DiascreenError, match=r"left for tuning.*has not learnt from"):
        tune_bundle(bundle, first.fit + first.test, 0.95, 0)


def test_photos_that_a_device_would_refuse_stop_training_before_it_starts(examples, tiny_recipe, tmp_path):
    small = [replace(e, file=tmp_path / e.file.name) if e.split == "test" else e for e in examples]
    for example, copy in zip(examples, small, strict=True):
        if example.split == "test":
            cv2.imwrite(copy.file, cv2.resize(cv2.imread(example.file), (128, 128)))
    with pytest.raises(DiascreenError, match="left for testing"):
        train(small, tiny_recipe.model_copy(update={"epochs": 1}), tmp_path / "checkpoint")
    assert not (tmp_path / "checkpoint").exists()


def test_a_pupil_comes_to_answer_as_its_teacher_does(examples, tiny_recipe, tmp_path):
    recipe = tiny_recipe.model_copy(update={"epochs": 6, "size": 64, "learning_rate": 0.003})
    photos = Photos(examples[:32], recipe.preparation)
    images = torch.from_numpy(np.array([photos.view(index) for index in range(8)]))
    torch.manual_seed(0)
    teacher, gaps = DenseNet([2, 1]), []
    before = {name: tensor.clone() for name, tensor in teacher.state_dict().items()}
    for taught_by in (teacher, None):
        torch.manual_seed(1)
        pupil = DenseNet([1, 1])
        finetune(Learner(pupil, 5, taught_by), photos, recipe, Checkpoint(tmp_path / str(len(gaps)), ""))
        gaps.append((pupil.eval()(images) - teacher(images)).square().mean())
    assert gaps[0] < 0.6 * gaps[1]
    torch.testing.assert_close(teacher.state_dict(), before)


@pytest.mark.parametrize("unlike", [{"weights": "none"}, {"size": 96}, {"blocks": [1]}])
def test_a_teacher_that_does_not_fit_is_refused(examples, tiny_recipe, bundle_file, tmp_path, unlike):
    recipe = tiny_recipe.model_copy(update={"distil": True, "weights": str(bundle_file)} | unlike)
    with pytest.raises(DiascreenError, match="To distil"):
        train(examples, recipe, tmp_path / "checkpoint")


def test_a_resumed_run_is_the_same_run(examples, tiny_recipe, tmp_path):
    recipe = tiny_recipe.model_copy(update={"epochs": 2, "size": 64})
    cv2.imwrite(tmp_path / "mask.png", cv2.circle(np.zeros((512, 512), np.uint8), (200, 200), 30, 2, -1))
    photos = Photos(examples[:16], recipe.preparation, {examples[5].file: tmp_path / "mask.png"})

    class PowerCut(Checkpoint):
        def save(self, *state):
            super().save(*state)
            raise InterruptedError

    def run(checkpoint):
        torch.manual_seed(0)
        trunk = DenseNet([1])
        before = trunk.conv0.weight.detach().clone()
        finetune(Learner(trunk, 5), photos, recipe, checkpoint)
        assert not torch.equal(trunk.conv0.weight.cpu(), before)
        return trunk.state_dict()

    with pytest.raises(InterruptedError):
        run(PowerCut(tmp_path / "cut", "run"))
    with pytest.raises(DiascreenError, match="other settings or data"):
        run(Checkpoint(tmp_path / "cut", "another run"))
    torch.testing.assert_close(
        run(Checkpoint(tmp_path / "cut", "run")), run(Checkpoint(tmp_path / "whole", "run"))
    )


def test_export_fails_where_onnx_differs_from_torch(bundle_file):
    class TwoFaced(DenseNet):
        def forward(self, image):
            return super().forward(image) * (1.1 if torch.onnx.is_in_onnx_export() else 1)

    bundle, trunk = Bundle.open(bundle_file), TwoFaced([1])
    count = len(bundle.manifest.feature_spread)
    backbone = Backbone(trunk, torch.randn(count, 2 * trunk.channels), torch.zeros(count))
    with pytest.raises(BundleError, match="off by"):
        export(backbone, head_of(bundle, RETINOPATHY), bundle.manifest, [np.ones((3, 64, 64), np.float32)])


def test_a_damaged_photo_stops_training_before_it_starts(clinic, tiny_recipe, tmp_path):
    folder = shutil.copytree(clinic.parent, tmp_path / "clinic")
    for name in ("0.jpg", "2.jpg"):  # a test photo and a training photo
        whole = (folder / name).read_bytes()
        (folder / name).write_bytes(whole[:5000])
        recipe = tiny_recipe.model_copy(update={"epochs": 1})
        with pytest.raises(DiascreenError, match=f"{name}: The image is cut short"):
            train(read_labels([folder / "labels.csv"], RETINOPATHY), recipe, tmp_path / "checkpoint")
        assert not (tmp_path / "checkpoint").exists()
        (folder / name).write_bytes(whole)


def test_tune_changes_the_head_alone(bundle_file, tmp_path):
    labels, out = paint_clinic(tmp_path, 60), tmp_path / "tuned.bundle"
    done = command(
        "cloud-trainer", "tune", bundle_file, labels, "--out", out, "--sensitivity", "0.95", "--json"
    )
    assert [row["head"] for row in rows(done)] == ["before EB-OLM", "after EB-OLM"]
    old, new = Bundle.open(bundle_file), Screener(out).bundle
    assert (new.backbone_id, new.manifest.check) == (old.backbone_id, old.manifest.check)
    assert new.id != old.id and new.manifest.decision.required_sensitivity == 0.95


def test_the_threshold_can_be_set_alone(examples, bundle_file):
    bundle = Bundle.open(bundle_file)
    blind = bundle.replace(decision=bundle.manifest.decision.model_copy(update={"threshold": 1}))
    tuned = tune_bundle(blind, examples, 0.9, 0, threshold_only=True)
    assert tuned.bundle.parts[HEAD] == bundle.parts[HEAD]
    assert tuned.before["sensitivity"] < tuned.after["sensitivity"]


def test_export_writes_the_graphs(bundle_file, tmp_path):
    command("cloud-trainer", "export", bundle_file, "--format", "onnx", "--out", tmp_path)
    assert (tmp_path / BACKBONE).read_bytes() == Bundle.open(bundle_file).parts[BACKBONE]


def test_a_mistyped_setting_suggests_the_right_one(clinic, tmp_path):
    (tmp_path / "recipe.toml").write_text("epoch = 3")
    done = command(
        "cloud-trainer",
        "train",
        clinic,
        "--out",
        tmp_path / "a",
        "--recipe",
        tmp_path / "recipe.toml",
        code=1,
    )
    assert "Did you mean 'epochs'?" in done.stderr
