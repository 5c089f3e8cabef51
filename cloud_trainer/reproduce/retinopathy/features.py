"""Every photo's features, made once for all the seeds."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cloud_trainer.data.labels import Example
from cloud_trainer.data.photos import Photos
from cloud_trainer.infosets import decompose, window_features
from cloud_trainer.metrics import Array
from cloud_trainer.networks.deepinfonet import DeepInfoNet
from cloud_trainer.progress import track
from cloud_trainer.training.checkpoint import Checkpoint
from cloud_trainer.training.finetune import Learner, finetune
from cloud_trainer.training.recipe import Recipe
from cloud_trainer.training.tasks.run import open_all
from edge_agent.bundle import Bundle
from edge_agent.decision import RETINOPATHY
from edge_agent.runtime import Model
from edge_agent.tasks.retina.field import Preparation, normalise, read_field


@dataclass(frozen=True)
class Stacks:
    """DeepInfoNet's stacks: of each block, and the last block's of each photo's smooth and rough parts."""

    blocks: list[Array]
    smooth: Array
    rough: Array


def windows_and_embeddings(examples: Sequence[Example], starter: Bundle) -> dict[int, tuple[Array, Array]]:
    """By the index of each photo that shows a retina: Eq. 38 of its green channel, and its embedding."""
    model, preparation = Model(starter), Preparation.model_validate(starter.manifest.preparation)

    def both(content: bytes) -> tuple[Array, Array]:
        field = read_field(content, preparation.size)
        embedding = model.embed(normalise(field.pixels, field.mask, preparation))
        return window_features(field.pixels[..., 1]).ravel(), embedding.astype(np.float64)

    return open_all(examples, both)


def trained_network(photos: Photos, recipe: Recipe) -> DeepInfoNet:
    torch.manual_seed(recipe.seed)
    network = DeepInfoNet(recipe.layers, width=8)
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = Checkpoint(Path(scratch, "checkpoint"), "")
        finetune(Learner(network, len(RETINOPATHY.names)), photos, recipe, checkpoint)
    return network.eval().cpu()


@torch.no_grad()
def stacks_of(network: DeepInfoNet, parts: Sequence[Photos]) -> Stacks:
    def stacks(image: NDArray[Any], pooling: int) -> list[Array]:
        batch = torch.from_numpy(image)[None].contiguous(memory_format=torch.channels_last)
        return [stack[0].numpy() for stack in network.stacks(batch, pooling)]

    views = (photos.view(index) for photos in parts for index in range(len(photos)))
    rows = [
        [*stacks(view, 4), *(stacks(half, 2)[-1] for half in decompose(view))]
        for view in track(views, "DeepInfoNet", sum(map(len, parts)))
    ]
    *blocks, smooth, rough = map(np.array, zip(*rows, strict=True))
    return Stacks(blocks, smooth, rough)
