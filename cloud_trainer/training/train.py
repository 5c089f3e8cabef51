"""A training run, from labelled scans to an evaluated bundle."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cloud_trainer.data.labels import Example
from cloud_trainer.data.splits import FITTED, marks, seen_by, seen_part, split_by_patient
from cloud_trainer.heads import BASES, Head
from cloud_trainer.heads.bundling import head_of
from cloud_trainer.heads.crossfit import outputs_out_of_fold, tune_on_outputs
from cloud_trainer.heads.head import to_probabilities
from cloud_trainer.heads.tuning import decision_for, tune
from cloud_trainer.training.export import export
from cloud_trainer.training.quantise import with_integers
from cloud_trainer.training.recipe import HeadRecipe, NetworkRecipe
from cloud_trainer.training.start import parent_bundle, shaped_like
from cloud_trainer.training.tasks import TRAINERS
from cloud_trainer.training.tasks.run import Run
from cloud_trainer.training.tune import Tuned, try_out
from edge_agent.bundle import Manifest
from edge_agent.errors import DiascreenError
from edge_agent.tasks import task_named

log = logging.getLogger(__name__)


def train(
    examples: Sequence[Example], recipe: HeadRecipe, checkpoint: Path, masks: Mapping[Path, Path] = {}
) -> Tuned:
    """Train, resuming from `checkpoint` if it exists. `masks` gives some fundus photos' lesion masks."""
    classes, sensitivity, seed = task_named(recipe.task).classes, recipe.required_sensitivity, recipe.seed
    if recipe.head not in BASES:
        raise DiascreenError(f"There is no head {recipe.head!r}. Choose from: {', '.join(BASES)}.")
    parent = None
    if isinstance(recipe, NetworkRecipe):
        parent = parent_bundle(recipe.weights)
        recipe = shaped_like(parent, recipe)
    split = split_by_patient(examples, classes, recipe.held_out, seed, parent)
    log.info(
        "Scans: %d to train on, %d to tune on, %d to test on",
        *map(len, (split.fit, split.tuning, split.test)),
    )
    for label in sorted(set(range(len(classes.names))) - {example.label for example in split.fit}):
        log.warning("No scan to train on is %r, so the model will never say so.", classes.names[label])
    learnt = TRAINERS[recipe.task][1](Run(classes, split, checkpoint, masks), recipe)

    log.info("Fitting the head")
    fitting, checking = learnt.fitting, learnt.checking
    head = Head.fit(recipe.head, fitting, seed)
    crossed = np.isin(checking.patients, fitting.patients).any()
    outputs = (
        outputs_out_of_fold(recipe.head, fitting, checking, seed)
        if crossed
        else head.outputs(checking.features)
    )

    log.info("Exporting")
    settings = recipe.model_dump()
    if settings.get("weights"):
        settings["weights"] = Path(settings["weights"]).name
    manifest = Manifest(
        task=recipe.task,
        name="-".join(settings[part] for part in ("task", "backbone", "head") if part in settings),
        classes=classes.names,
        preparation=learnt.preparation,
        check=learnt.check,
        feature_spread=(fitting.features.std(axis=0) + 1e-3).round(4).tolist(),
        decision=decision_for(to_probabilities(outputs, classes), checking, sensitivity),
        training={
            "recipe": settings,
            "data": sorted({example.source for example in split.fit}),
            **learnt.notes,
        },
    )
    bundle = export(learnt.backbone, head, manifest, learnt.inputs)
    fitted = marks(split.fit) | seen_by(parent, FITTED) | set(learnt.seen)
    bundle = bundle.replace(seen_part(fitted | seen_by(parent)) | seen_part(fitted, FITTED))

    if learnt.integers:
        bundle = with_integers(bundle, learnt.integers, split.tuning)

    log.info("Tuning the head with EB-OLM, then testing")
    head = head_of(bundle, classes)
    if crossed:
        tuned = tune_on_outputs(head, outputs, checking, sensitivity, seed)
    else:
        tuned = tune(head, checking, sensitivity, seed)
    return try_out(bundle, *tuned, marks(split.tuning), split.test)
