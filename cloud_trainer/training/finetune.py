"""Training a trunk by gradient descent, under throwaway outputs for the grade and the lesions."""

import logging
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_max_pool2d, binary_cross_entropy_with_logits
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from cloud_trainer.data.lesions import KINDS
from cloud_trainer.data.photos import Lesson, Photos
from cloud_trainer.networks.backbone import Trunk, pool
from cloud_trainer.progress import track
from cloud_trainer.training.checkpoint import Checkpoint
from cloud_trainer.training.recipe import Recipe
from edge_agent.errors import DiascreenError

log = logging.getLogger(__name__)

_LESION_WEIGHT = 5.0


class Learner(nn.Module):
    """An output for each step of the scale ("is it worse than grade k?"), a map for each kind of lesion."""

    def __init__(self, trunk: Trunk, grades: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.steps = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * trunk.channels, grades - 1))
        self.lesions = nn.Conv2d(trunk.channels, len(KINDS), 1)

    def forward(self, lessons: Sequence[Lesson]) -> Tensor:
        """The loss."""
        device = self.lesions.weight.device
        images = torch.from_numpy(np.stack([lesson.tensor for lesson in lessons]))
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            cells = self.trunk(images.to(device, memory_format=torch.channels_last))
        cells = cells.float()

        worse = self.steps(pool(cells))
        lowest, highest = torch.tensor([lesson.grades for lesson in lessons], device=device).T[..., None]
        step = torch.arange(worse.shape[1], device=device)
        known = (lowest > step) == (highest > step)
        loss = binary_cross_entropy_with_logits(worse, 0.01 + 0.98 * (lowest > step), known.float())

        if outlined := {n: lesson.lesions for n, lesson in enumerate(lessons) if lesson.lesions is not None}:
            bits = torch.from_numpy(np.stack(list(outlined.values()))).to(device)
            present = torch.stack([bits >> bit & 1 for bit in range(len(KINDS))], dim=1).float()
            found = self.lesions(cells[list(outlined)]) - 5  # lesions are rare, so the output starts low
            missed = binary_cross_entropy_with_logits(found, adaptive_max_pool2d(present, found.shape[2:]))
            loss = loss + _LESION_WEIGHT * missed * len(outlined) / len(lessons)
        return loss


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _has_bfloat16(device: torch.device) -> bool:
    """Where bfloat16 is emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def finetune(trunk: Trunk, photos: Photos, grades: int, recipe: Recipe, checkpoint: Checkpoint) -> None:
    """Leave in `trunk` a running average of its weights over the end of training."""
    steps = max(len(photos) // recipe.batch_size, 1)
    total = steps * recipe.epochs
    learner = Learner(trunk, grades).to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    blend = get_ema_multi_avg_fn(max(1 - 10 / total, 0))  # type: ignore[no-untyped-call]
    average = AveragedModel(learner, multi_avg_fn=blend, use_buffers=True)
    both = nn.ModuleList([learner, average])
    optimiser = torch.optim.AdamW(learner.parameters(), weight_decay=recipe.weight_decay, foreach=True)
    if done := checkpoint.epochs_done():
        checkpoint.restore(both, optimiser)
        log.info("Resuming after epoch %d", done)

    for epoch in range(done, recipe.epochs):
        torch.manual_seed(recipe.seed + epoch)  # so that a resumed run is the same run
        losses = []
        batches = track(_batches(photos, recipe, epoch, steps), f"Epoch {epoch + 1}/{recipe.epochs}", steps)
        for step, lessons in enumerate(batches, start=epoch * steps):
            warm_up, cool_down = min(20 * (step + 1) / total, 1), (1 + math.cos(math.pi * step / total)) / 2
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * warm_up * (0.05 + 0.95 * cool_down)
            optimiser.zero_grad()
            loss = learner(lessons)
            loss.backward()
            nn.utils.clip_grad_norm_(learner.parameters(), 2.0)
            optimiser.step()
            average.update_parameters(learner)
            losses.append(loss.item())
        if not np.isfinite(losses).all():
            raise DiascreenError("Training diverged. Lower the recipe's learning_rate.")
        checkpoint.save(epoch + 1, both, optimiser)
        log.info("Epoch %d/%d: loss %.4f", epoch + 1, recipe.epochs, np.mean(losses))
    learner.load_state_dict(average.module.state_dict())


def _batches(photos: Photos, recipe: Recipe, epoch: int, steps: int) -> Iterator[list[Lesson]]:
    """Each batch is made while the one before it trains, on threads: gRPC does not survive a fork."""

    def lesson(index: int) -> Lesson:
        return photos.lesson(index, np.random.default_rng([recipe.seed, epoch, index]))

    order = np.random.default_rng([recipe.seed, epoch]).permutation(len(photos))
    first, *later = np.array_split(order[: steps * recipe.batch_size], steps)
    with ThreadPoolExecutor(torch.get_num_threads()) as workers:
        ready = workers.map(lesson, first)
        for indices in later:
            current, ready = ready, workers.map(lesson, indices)
            yield list(current)
        yield list(ready)
