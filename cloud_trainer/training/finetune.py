"""Training a trunk by gradient descent, under throwaway outputs for the grade and the lesions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_max_pool2d, binary_cross_entropy_with_logits, mse_loss

from cloud_trainer.data.lesions import KINDS
from cloud_trainer.data.photos import Lesson, Photos
from cloud_trainer.networks.backbone import Trunk, pool
from cloud_trainer.training.checkpoint import Checkpoint
from cloud_trainer.training.descent import descend, fast_precision
from cloud_trainer.training.recipe import Recipe
from edge_agent.runtime.onnx import Floats

_LESION_WEIGHT = 5.0
_TEACHER_WEIGHT = 8.0


class Learner(nn.Module):
    """An output for each step of the scale ("is it worse than grade k?"), a map for each kind of lesion.

    A `teacher` sees each photo without its simulated camera, so matching its map means seeing past cameras.
    """

    def __init__(self, trunk: Trunk, grades: int, teacher: Trunk | None = None) -> None:
        super().__init__()
        self.trunk = trunk
        self.teacher = teacher.eval().requires_grad_(False) if teacher else None
        self.steps = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * trunk.channels, grades - 1))
        self.lesions = nn.Conv2d(trunk.channels, len(KINDS), 1)

    def forward(self, lessons: Sequence[Lesson]) -> Tensor:
        """The loss."""
        device = self.lesions.weight.device
        cells = _last_map(self.trunk, [lesson.tensor for lesson in lessons], device)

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
        if self.teacher:
            taught = _last_map(self.teacher, [x.clean for x in lessons if x.clean is not None], device)
            loss = loss + _TEACHER_WEIGHT * mse_loss(cells, taught) / taught.square().mean()
        return loss


def _last_map(trunk: Trunk, tensors: Sequence[Floats], device: torch.device) -> Tensor:
    images = torch.from_numpy(np.stack(tensors)).to(device, memory_format=torch.channels_last)
    with fast_precision(device):
        cells: Tensor = trunk(images)
    return cells.float()


def finetune(learner: Learner, photos: Photos, recipe: Recipe, checkpoint: Checkpoint) -> None:
    """Leave in the learner's trunk a running average of its weights over the end of training."""

    def lesson(index: int, rng: np.random.Generator, _: float) -> Lesson:
        return photos.lesson(index, rng, taught=learner.teacher is not None)

    descend(learner, lesson, len(photos), recipe, checkpoint)
