"""Training and running the networks that an experiment compares, each in the same way."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cloud_trainer.metrics import Labels
from cloud_trainer.training.checkpoint import Checkpoint
from cloud_trainer.training.descent import T, Teacher, descend, fast_precision
from cloud_trainer.training.recipe import NetworkRecipe
from edge_agent.runtime.onnx import Floats

Hand = tuple[Floats, Labels]
"""Half a batch. Lessons of one small picture each would cost more to deal out than to learn from."""

_PIXELS_AT_ONCE = 50_000  # so that the maps stay in the processor's cache


class _Learner(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, hands: Sequence[Hand]) -> Tensor:
        device = next(self.parameters()).device
        images, labels = (torch.from_numpy(np.concatenate(p)).to(device) for p in zip(*hands, strict=True))
        with fast_precision(device):
            scores = self.network(images.contiguous(memory_format=torch.channels_last))
        return cross_entropy(scores.float(), labels)


def fit(
    network: nn.Module,
    images: Floats,
    labels: Labels,
    recipe: NetworkRecipe,
    augment: Callable[[Floats, Generator], Floats] = lambda images, _: images,
) -> None:
    """Each seed shows every network the same pictures in the same order."""
    order = np.random.default_rng(recipe.seed).permutation(len(labels))
    hands = np.array_split(order, max(2 * len(order) // recipe.batch_size, 2))

    def deal(index: int, rng: Generator, _: float) -> Hand:
        return augment(images[hands[index]], rng), labels[hands[index]]

    teach(_Learner(network), deal, len(hands), recipe.model_copy(update={"batch_size": 2}))


def teach(learner: nn.Module, teacher: Teacher[T], count: int, recipe: NetworkRecipe) -> None:
    """Descent that keeps no checkpoint, and leaves the learner ready to be tested."""
    with tempfile.TemporaryDirectory() as folder:
        descend(learner, teacher, count, recipe, Checkpoint(Path(folder, "checkpoint"), ""))
    learner.eval()


@torch.no_grad()
def apply(network: nn.Module, images: Floats) -> Floats:
    device = next(network.parameters()).device
    batches = torch.split(torch.from_numpy(images), max(_PIXELS_AT_ONCE // images[0, 0].size, 1))
    with fast_precision(device):
        outputs = [network(batch.to(device, memory_format=torch.channels_last)) for batch in batches]
    return torch.cat(outputs).float().cpu().numpy()
