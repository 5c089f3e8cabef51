"""Fundus photos: fine-tune a trunk, then embed each photo through simulated cameras."""

from dataclasses import replace

from cloud_trainer.data.photos import Photos
from cloud_trainer.data.splits import mark, require_both_sides
from cloud_trainer.networks.integers import has_integer_form, integer_graph
from cloud_trainer.training.embed import Projection, extremes, pooled_samples
from cloud_trainer.training.finetune import Learner, finetune
from cloud_trainer.training.gate import fit_gate
from cloud_trainer.training.quantise import LEAST_SCANS
from cloud_trainer.training.recipe import Recipe
from cloud_trainer.training.start import starting_trunk, teaching_trunk
from cloud_trainer.training.tasks.run import Learnt, Run
from edge_agent.errors import DiascreenError
from edge_agent.tasks.retina.quality import Limits


def learn(run: Run, recipe: Recipe) -> Learnt:
    split, classes = run.split, run.classes
    if recipe.preparation.size < 2 ** (len(recipe.layers) + 2):
        raise DiascreenError("The photos would shrink to nothing. Use fewer blocks or a larger size.")
    masks = {photo: mask for photo, mask in run.lesions.items() if mark(photo) not in split.held_out}
    trunk = starting_trunk(recipe)
    learner = Learner(trunk, len(classes.names), teaching_trunk(recipe, trunk) if recipe.distil else None)
    fit, tuning = Photos(split.fit, recipe.preparation, masks), Photos(split.tuning, recipe.preparation)
    # Test photos that are damaged, or that a device would refuse, should stop the run now, not at its end.
    test = Photos(split.test, recipe.preparation, gate=Limits())
    for purpose, photos in (("training", fit), ("tuning", tuning), ("testing", test)):
        require_both_sides(photos.examples, classes, purpose)
    if recipe.epochs:
        finetune(learner, fit, recipe, run.checkpoint(recipe, fit.examples, masks.values()))

    # The head and its threshold meet simulated cameras too, since a clinic's will not be one of these.
    fitting = pooled_samples(trunk, fit, classes, min(recipe.cameras, 1), recipe)
    checking = pooled_samples(trunk, tuning, classes, recipe.cameras, recipe)
    project = Projection.fit(fitting.features, recipe.features).led_by_grades(fitting)
    backbone, integers = project.after(trunk), None
    if has_integer_form(backbone) and len(tuning) >= LEAST_SCANS:
        integers = integer_graph(backbone.cpu(), extremes(fit, fitting, recipe))
    return Learnt(
        recipe.preparation.model_dump(),
        replace(fitting, features=project(fitting.features)),
        replace(checking, features=project(checking.features)),
        check=fit_gate(trunk, project, project(fitting.features), recipe).model_dump(),
        backbone=backbone,
        integers=integers,
        inputs=[tuning.view(index) for index in range(min(len(tuning), 4))],
        seen=set(map(mark, masks)),
        notes={"photos": {"training": len(fit), "tuning": len(tuning), "with_lesion_masks": len(masks)}},
    )
