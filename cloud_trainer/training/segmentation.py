"""The segmenter's loss: edge-weighted cross-entropy plus Dice (doi:10.18280/ts.420321, Eq. 16–19)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from cloud_trainer.networks.fc_densenet import FCDenseNet
from cloud_trainer.training.descent import fast_precision
from edge_agent.runtime.onnx import Floats

_EDGE_WEIGHT = 2.0


class SegmentationLearner(nn.Module):
    def __init__(self, network: FCDenseNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, lessons: Sequence[tuple[Floats, Floats]]) -> Tensor:
        device = next(self.parameters()).device
        images, truth = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*lessons, strict=True))
        with fast_precision(device):
            scores = self.network(images.contiguous(memory_format=torch.channels_last))
        log_chances = scores.float().contiguous().log_softmax(dim=1)

        # Eq. 17, with one weight on both sides of an edge: weights by class would swell the small parts.
        labels = (truth * torch.arange(truth.shape[1], device=device)[:, None, None]).sum(1, keepdim=True)
        edges = max_pool2d(labels, 3, 1, 1) + max_pool2d(-labels, 3, 1, 1) > 0.5
        entropy = -((1 + _EDGE_WEIGHT * edges) * truth * log_chances).sum(dim=1).mean()

        # Eq. 19 over the whole batch, so that a slice with no heart in it has a say too.
        chances, truth, pixels = log_chances[:, 1:].exp(), truth[:, 1:], (0, 2, 3)
        dice = (2 * (chances * truth).sum(pixels) + 1) / ((chances**2 + truth**2).sum(pixels) + 1)
        loss: Tensor = entropy + 1 - dice.mean()
        return loss
