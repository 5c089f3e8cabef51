"""What each part of the retina's training adds on a camera left out, in small and short runs.

python -m benchmarks.retina_trials DATA [TRIAL...]

Only IDRiD has lesion masks, so their trials train on it and leave DeepDRiD out.
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import cv2
import numpy as np
import torch
import typer
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score

from cloud_trainer.data import photos
from cloud_trainer.data.labels import read_labels
from cloud_trainer.data.lesions import lesion_files
from cloud_trainer.metrics import resampled
from cloud_trainer.training.checkpoint import Checkpoint
from cloud_trainer.training.embed import pooled
from cloud_trainer.training.finetune import Learner, finetune
from cloud_trainer.training.recipe import Recipe
from cloud_trainer.training.start import starting_trunk
from edge_agent.decision import RETINOPATHY
from edge_agent.tasks.retina.field import normalise

SMALL = {"blocks": [2, 6, 12], "size": 256, "learning_rate": 7e-4}


def equalised(pixels, mask, preparation):
    channels = np.zeros_like(pixels)
    for n in range(3):
        channels[mask > 0, n] = cv2.equalizeHist(pixels[mask > 0, n]).ravel()
    return normalise(channels, mask, preparation)


TRIALS = {  # the camera to train on, settings, and what is replaced in `photos`
    "base": ("deepdrid", {}, {}),
    "no-cameras": ("deepdrid", {}, {"rephotograph": lambda pixels, _: pixels}),
    "che": ("deepdrid", {}, {"normalise": equalised}),
    "infor-pool": ("deepdrid", {"backbone": "densenet-infor"}, {}),
    "other-seed": ("deepdrid", {"seed": 1}, {}),
    "idrid-base": ("idrid", {}, {}),
    "idrid-masks": ("idrid", {}, {"_PASTED_SHARE": 0}),
    "idrid-masks-pasted": ("idrid", {}, {}),
}


def scores(data, name):
    """The other camera's photos, and their log-odds of referral under the averaged and the last weights."""
    camera, settings, replaced = TRIALS[name]
    recipe = Recipe(**SMALL | settings, epochs=3 if camera == "deepdrid" else 10)
    seen, other = (
        read_labels([data / folder / "labels.csv"], RETINOPATHY)
        for folder in (camera, "idrid" if camera == "deepdrid" else "deepdrid")
    )
    masks = lesion_files(data / camera / "lesions.csv") if "masks" in name else {}
    with ExitStack() as stack:
        for target, replacement in replaced.items():
            stack.enter_context(patch.object(photos, target, replacement))
        checkpoint = Checkpoint(Path(stack.enter_context(tempfile.TemporaryDirectory()), "checkpoint"), "")
        learner = Learner(starting_trunk(recipe), 5)
        training = photos.Photos([e for e in seen if e.split != "test"], recipe.preparation, masks)
        finetune(learner, training, recipe, checkpoint)
        left_out = photos.Photos(other, recipe.preparation)

        @torch.no_grad()
        def log_odds():
            rows = pooled(learner.trunk, map(left_out.view, range(len(left_out))), len(left_out))
            return learner.steps.eval().cpu()(torch.from_numpy(rows).float())[:, 1].numpy()

        yield name, left_out.examples, log_odds()
        if name == "base":
            last = {key[2:]: value for key, value in load_file(checkpoint.file).items() if key[:2] == "0."}
            learner.load_state_dict(last)
            yield "no-averaging", left_out.examples, log_odds()


def main(data: Path, names: Annotated[list[str] | None, typer.Argument()] = None):
    """Prints the referable AUC on each split, with a 95% interval of its gain over its camera's base."""
    cameras = {TRIALS[name][0] for name in names or TRIALS}
    for trial, (camera, _, _) in TRIALS.items():
        if names and trial not in names and not (trial.endswith("base") and camera in cameras):
            continue
        for name, examples, score in scores(data, trial):
            if name.endswith("base"):
                base = score
            ill = RETINOPATHY.referable[[example.label for example in examples]]
            patients, splits = np.array([(example.patient, example.split) for example in examples]).T
            cells = []
            for rows in (splits != "test", splits == "test"):
                gains = [
                    np.subtract(
                        *(roc_auc_score(ill[rows], s[rows], sample_weight=drawn) for s in (score, base))
                    )
                    for drawn in resampled(patients[rows], ill[rows], 300)
                ]
                low, high = np.percentile(gains, [2.5, 97.5])
                cells.append(f"{roc_auc_score(ill[rows], score[rows]):.3f} ({low:+.3f} to {high:+.3f})")
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
