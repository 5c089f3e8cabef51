"""A training run, from labelled photos to an evaluated bundle."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from cloud_trainer.data.labels import Example
from cloud_trainer.data.photos import Photos
from cloud_trainer.data.splits import mark, marks, require_both_sides, seen_by, seen_part, split_by_patient
from cloud_trainer.heads import BASES, Head
from cloud_trainer.heads.tuning import decision_for
from cloud_trainer.networks import TRUNKS, Backbone, Trunk
from cloud_trainer.networks.weights import bundle_weights, load_weights, published_weights
from cloud_trainer.training.checkpoint import Checkpoint
from cloud_trainer.training.embed import Projection, pooled_samples
from cloud_trainer.training.export import export
from cloud_trainer.training.finetune import finetune
from cloud_trainer.training.recipe import Recipe
from cloud_trainer.training.tune import Tuned, tune_and_test
from edge_agent.bundle import Bundle, Manifest, digest
from edge_agent.errors import DiascreenError
from edge_agent.tasks import TASKS, task_named
from edge_agent.tasks.retina.quality import Limits

log = logging.getLogger(__name__)


def train(
    examples: Sequence[Example], recipe: Recipe, checkpoint: Path, masks: Mapping[Path, Path] = {}
) -> Tuned:
    """Train, resuming from `checkpoint` if it exists. `masks` gives some photos' lesion masks."""
    classes = task_named(recipe.task).classes
    for kind, name, known in (("backbone", recipe.backbone, TRUNKS), ("head", recipe.head, BASES)):
        if name not in known:
            raise DiascreenError(f"There is no {kind} {name!r}. Choose from: {', '.join(known)}.")
    split = split_by_patient(examples, classes, recipe.held_out, recipe.seed)
    log.info("Photos: %d to train on, %d to tune on, %d to test on", *map(len, vars(split).values()))
    fit_marks = marks(split.fit)
    held_out = marks(examples) - fit_marks
    masks = {photo: mask for photo, mask in masks.items() if mark(photo) not in held_out}
    trunk, inherited = _starting_trunk(recipe)
    fit, tuning = Photos(split.fit, recipe.preparation, masks), Photos(split.tuning, recipe.preparation)
    Photos(split.test, recipe.preparation)  # a damaged file should stop the run now, not at its end
    for purpose, photos in (("training", fit), ("tuning", tuning)):
        require_both_sides(photos.examples, classes, purpose)

    if recipe.epochs:
        run = ascii(
            [recipe, [(mark(e.file), e.label) for e in fit.examples], sorted(map(mark, masks.values()))]
        )
        finetune(trunk, fit, len(classes.names), recipe, Checkpoint(checkpoint, digest(run.encode())))

    # The head and its threshold meet simulated cameras too, since a clinic's will not be one of these.
    log.info("Fitting the head")
    fitting = pooled_samples(trunk, fit, classes, min(recipe.cameras, 1), recipe)
    checking = pooled_samples(trunk, tuning, classes, recipe.cameras, recipe)
    project = Projection.fit(fitting.features, recipe.features)
    fitting, checking = (
        replace(samples, features=project(samples.features)) for samples in (fitting, checking)
    )
    head = Head.fit(recipe.head, fitting, recipe.seed)

    log.info("Exporting")
    manifest = Manifest(
        task=recipe.task,
        name=f"{recipe.task}-{recipe.backbone}-{recipe.head}",
        classes=classes.names,
        preparation=recipe.preparation.model_dump(),
        check=Limits().model_dump(),
        feature_spread=(fitting.features.std(axis=0) + 1e-3).round(4).tolist(),
        decision=decision_for(head.probabilities(checking.features), checking, recipe.required_sensitivity),
        training={
            "recipe": recipe.model_dump() | {"weights": recipe.weights and Path(recipe.weights).name},
            "data": sorted({example.source for example in split.fit}),
            "photos": {"training": len(fit), "tuning": len(tuning), "with_lesion_masks": len(masks)},
        },
    )
    backbone = Backbone(
        trunk, *(torch.from_numpy(a.astype(np.float32)) for a in (project.matrix, project.offset))
    )
    bundle = export(backbone, head, manifest, [tuning.view(index) for index in range(min(len(tuning), 4))])
    bundle = bundle.replace(seen_part({*inherited, *fit_marks, *map(mark, masks)}))

    log.info("Tuning the head with EB-OLM, then testing")
    return tune_and_test(
        bundle, checking, marks(split.tuning), split.test, recipe.required_sensitivity, recipe.seed
    )


def _starting_trunk(recipe: Recipe) -> tuple[Trunk, set[bytes]]:
    """The trunk with its first weights, and the marks of the photos that those have seen."""
    if recipe.preparation.size < 2 ** (len(recipe.layers) + 2):
        raise DiascreenError("The photos would shrink to nothing. Use fewer blocks or a larger size.")
    torch.manual_seed(recipe.seed)
    trunk = TRUNKS[recipe.backbone](recipe.layers)
    source = recipe.weights or trunk.pretrained or "none"
    if source in TASKS or source.endswith(".bundle"):
        parent = Bundle.open(source)
        load_weights(trunk, bundle_weights(parent))
        return trunk, seen_by(parent)
    if source != "none":
        load_weights(trunk, published_weights(source))
    return trunk, set()
