"""Gradient descent with checkpoints: the one loop that trains every network."""

import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from cloud_trainer.progress import track
from cloud_trainer.training.checkpoint import Checkpoint
from cloud_trainer.training.recipe import NetworkRecipe
from cloud_trainer.training.team import Team, teamwork
from edge_agent.errors import DiascreenError

log = logging.getLogger(__name__)

T = TypeVar("T")
Teacher = Callable[[int, np.random.Generator, float], T]
"""Makes the lesson with this index, given how far training has come, from 0 to 1."""


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16, except where it is emulated, and so slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.autocast(device.type, torch.bfloat16, enabled=bool(native))


def descend(
    learner: nn.Module, teacher: Teacher[T], count: int, recipe: NetworkRecipe, checkpoint: Checkpoint
) -> None:
    """`learner` turns a list of lessons into a loss. It ends as a running average of its last weights."""
    with teamwork() as team:
        if recipe.batch_size < 2 * team.size:
            raise DiascreenError(f"{team.size} processes need a batch_size of at least {2 * team.size}.")
        _descend(learner, teacher, count, recipe, checkpoint, team)


def _descend(
    learner: nn.Module,
    teacher: Teacher[T],
    count: int,
    recipe: NetworkRecipe,
    checkpoint: Checkpoint,
    team: Team,
) -> None:
    steps = max(count // recipe.batch_size, 1)
    total = steps * recipe.epochs
    learner.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    blend = get_ema_multi_avg_fn(max(1 - 10 / total, 0))  # type: ignore[no-untyped-call]
    average = AveragedModel(learner, multi_avg_fn=blend, use_buffers=True)
    both = nn.ModuleList([learner, average])
    optimiser = torch.optim.AdamW(learner.parameters(), weight_decay=recipe.weight_decay, foreach=True)
    if done := checkpoint.epochs_done():
        checkpoint.restore(both, optimiser)
        log.info("Resuming after epoch %d", done)
    shared = team.share(learner)

    for epoch in range(done, recipe.epochs):
        torch.manual_seed(recipe.seed + epoch + team.rank * recipe.epochs)  # a resumed run is the same run
        losses = []
        batches = _batches(teacher, count, recipe, epoch, steps, team)
        for step, lessons in enumerate(
            track(batches, f"Epoch {epoch + 1}/{recipe.epochs}", steps), epoch * steps
        ):
            warm_up, cool_down = min(20 * (step + 1) / total, 1), (1 + math.cos(math.pi * step / total)) / 2
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * warm_up * (0.05 + 0.95 * cool_down)
            optimiser.zero_grad()
            loss = shared(lessons)
            loss.backward()
            nn.utils.clip_grad_norm_(learner.parameters(), 2.0)
            optimiser.step()
            average.update_parameters(learner)
            losses.append(team.mean(loss))
        if not np.isfinite(losses).all():
            raise DiascreenError("Training diverged. Lower the recipe's learning_rate.")
        if team.rank == 0:
            checkpoint.save(epoch + 1, both, optimiser)
            log.info("Epoch %d/%d: loss %.4f", epoch + 1, recipe.epochs, np.mean(losses))
    learner.load_state_dict(average.module.state_dict())


def _batches(
    teacher: Teacher[T], count: int, recipe: NetworkRecipe, epoch: int, steps: int, team: Team
) -> Iterator[list[T]]:
    """Each batch is made while the one before it trains, on threads: gRPC does not survive a fork."""

    def lesson(index: int) -> T:
        # With the count in the seed, going on from a bundle with more data does not repeat its lessons.
        rng = np.random.default_rng([recipe.seed, count, epoch, index])
        return teacher(index, rng, epoch / recipe.epochs)

    order = np.random.default_rng([recipe.seed, epoch]).permutation(count)
    batches = np.array_split(order[: steps * recipe.batch_size], steps)
    first, *later = (batch[team.rank :: team.size] for batch in batches)
    with ThreadPoolExecutor(torch.get_num_threads()) as workers:
        ready = workers.map(lesson, first)
        for indices in later:
            current, ready = ready, workers.map(lesson, indices)
            yield list(current)
        yield list(ready)
