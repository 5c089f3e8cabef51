"""A network with its first weights."""

from typing import TypeVar

import torch
from torch import nn

from cloud_trainer.networks import TRUNKS, DenseNet, Trunk
from cloud_trainer.networks.weights import blocks_of, bundle_weights, load_weights, published_weights
from cloud_trainer.training.recipe import NetworkRecipe, Recipe
from edge_agent.bundle import Bundle
from edge_agent.errors import DiascreenError
from edge_agent.tasks import TASKS

R = TypeVar("R", bound=NetworkRecipe)


def shaped_like(parent: Bundle | None, recipe: R) -> R:
    """Unless the recipe sets its blocks, a network that goes on from one of its own kind keeps its shape."""
    saved = parent.manifest.training.get("recipe", {}) if parent else {}
    if recipe.blocks or (saved.get("task"), saved.get("backbone")) != (recipe.task, recipe.backbone):
        return recipe
    return recipe.model_copy(update={"blocks": saved.get("blocks")})


def starting_trunk(recipe: NetworkRecipe) -> Trunk:
    if recipe.backbone not in TRUNKS:
        raise DiascreenError(f"There is no backbone {recipe.backbone!r}. Choose from: {', '.join(TRUNKS)}.")
    torch.manual_seed(recipe.seed)
    trunk = TRUNKS[recipe.backbone](recipe.layers)
    source = recipe.weights or trunk.pretrained
    if isinstance(trunk, DenseNet) and source != "none":
        # A trained stem finds edges well enough, and its maps are the largest and the slowest to train.
        trunk.conv0.requires_grad_(False)
        trunk.norm0.requires_grad_(False)
    fill(trunk, source)
    return trunk


def teaching_trunk(recipe: Recipe, pupil: Trunk) -> Trunk:
    """The whole DenseNet of the bundle that the `pupil` starts from."""
    if (
        parent := parent_bundle(recipe.weights)
    ) and parent.manifest.preparation == recipe.preparation.model_dump():
        weights = bundle_weights(parent)
        blocks = blocks_of(weights)
        if len(blocks) == len(recipe.layers) and (teacher := DenseNet(blocks)).channels == pupil.channels:
            load_weights(teacher, weights)
            return teacher
    raise DiascreenError(
        "To distil, give as --weights a DenseNet's bundle with the recipe's size and surround, "
        "as many blocks, and the same last block."
    )


def fill(network: nn.Module, source: str | None) -> None:
    if parent := parent_bundle(source):
        load_weights(network, bundle_weights(parent))
    elif source and source != "none":
        load_weights(network, published_weights(source))


def parent_bundle(source: str | None) -> Bundle | None:
    """The bundle that a recipe's `weights` names, if it names one."""
    return Bundle.open(source) if source and (source in TASKS or source.endswith(".bundle")) else None
