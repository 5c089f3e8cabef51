"""Training a trunk by gradient descent, under throwaway outputs for the grade and the lesions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_max_pool2d, binary_cross_entropy_with_logits

from cloud_trainer.data.lesions import KINDS
from cloud_trainer.data.photos import Lesson, Photos
from cloud_trainer.networks.backbone import Trunk, pool
from cloud_trainer.training.checkpoint import Checkpoint
from cloud_trainer.training.descent import descend, fast_precision
from cloud_trainer.training.recipe import Recipe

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
        with fast_precision(device):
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


def finetune(trunk: Trunk, photos: Photos, grades: int, recipe: Recipe, checkpoint: Checkpoint) -> None:
    """Leave in `trunk` a running average of its weights over the end of training."""
    learner = Learner(trunk, grades)
    descend(learner, lambda index, rng, _: photos.lesson(index, rng), len(photos), recipe, checkpoint)
