from dataclasses import replace
from datetime import datetime, timezone

import cv2
import numpy as np
import pytest

from cloud_trainer.demo.synthetic import paint
from cloud_trainer.hub import images, releases
from cloud_trainer.retraining.backbone import retrain_backbone, with_rim
from cloud_trainer.retraining.job import Job
from cloud_trainer.retraining.reads import BACKBONE_READS, gather, is_held_out
from cloud_trainer.training.checkpoint import Checkpoint
from edge_agent.bundle import Bundle
from edge_agent.decision import RETINOPATHY
from edge_agent.errors import DiascreenError
from edge_agent.tasks.retina.field import read_field
from edge_agent.wire.v1.learning_pb2 import ImageChunk
from tests.cloud_trainer.reads import graded, store

HELD = [name for name in map(str, range(200)) if is_held_out(name)][:32]
TAUGHT = [name for name in map(str, range(200)) if not is_held_out(name)][:42]


def prepared(grade, seed, size):
    return read_field(paint(grade, seed), size).pixels


def png(pixels):
    return cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()


def share(hub, bundle, patients):
    """The site's model gives every scan the same features, and so the same answer."""
    features = np.zeros(len(bundle.manifest.feature_spread), "<f2").tobytes()
    for number, patient in enumerate(patients):
        result = graded(False, patient_id=patient, backbone_id=bundle.backbone_id, features=features)
        grade = 4 * (number % 2)
        store(hub, "north", [(result, RETINOPATHY.names[grade])])
        content = png(prepared(grade, int(patient), 256))
        image = ImageChunk(scan_id=result.scan_id, preparation="{}", content=content)
        images.add(hub, "north", "north-device", image)


def test_a_shared_image_is_prepared_again_at_the_same_scale():
    shared = png(prepared(3, 0, 448))
    assert read_field(shared, 448).box[2] < 0.985 < 0.995 < read_field(with_rim(shared), 448).box[2]


def test_reads_that_trained_a_backbone_stay_out_of_tuning_once_their_images_are_withdrawn(world):
    share(world.hub, world.first, TAUGHT[:2])
    until = {"north": datetime.now(timezone.utc).isoformat()}
    images.withdraw(world.hub, "north")
    child = world.first.replace(training={BACKBONE_READS: until})
    assert gather(Job(world.hub, "retina", ("north",)), child).left_out == {"trained the backbone": 2}


def test_a_backbone_learns_from_shared_images_and_resumes(hub, bundle_file, monkeypatch, caplog):
    parent, job = Bundle.open(bundle_file), Job(hub, "retina", ())
    parent = parent.replace(decision=parent.manifest.decision.model_copy(update={"threshold": 1.0}))
    gate = {"most_dark": 0.3, "likeness": [1.0] * len(parent.manifest.feature_spread), "least_likeness": 1e6}
    parent = parent.replace(check=parent.manifest.check | gate)
    releases.publish(hub, parent, force=True)
    with pytest.raises(DiascreenError, match="opts in"):
        retrain_backbone(job, None, 2, resume=False)
    share(hub, parent, TAUGHT[:40])
    assert "15 are needed" in retrain_backbone(job, None, 2, resume=False)[0].reason
    share(hub, parent, HELD)

    def save_then_stop(*arguments, save=Checkpoint.save):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_then_stop)
        retrain_backbone(job, None, 2, resume=False)
    assert not list(hub.home.glob("retraining/**/*.png"))
    with pytest.raises(DiascreenError, match="--resume"):
        retrain_backbone(job, None, 2, resume=False)

    share(hub, parent, TAUGHT[40:])
    caplog.set_level("INFO")
    (outcome,) = retrain_backbone(job, None, 2, resume=True)
    assert "Resuming after epoch 1" in caplog.text
    assert (outcome.outcome, outcome.record["figures"]["patients"]) == ("released", 32), outcome.reason
    child = releases.running(hub, "retina", "north")
    assert child.backbone_id != parent.backbone_id
    assert child.manifest.check["most_dark"] == 0.3 and child.manifest.check["likeness"] != gate["likeness"]
    assert [file.name for file in (hub.home / "retraining").iterdir()] == ["backbone.bundle"]

    as_if_embedded_again = parent.replace(training=child.manifest.training)
    assert gather(replace(job, sites=("north",)), as_if_embedded_again).left_out == {
        "trained the backbone": 40
    }
