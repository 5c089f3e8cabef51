"""Running a trained trunk over photos, and choosing the few directions that become its features."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from torch import Tensor

from cloud_trainer.data.photos import Photos
from cloud_trainer.heads import Samples
from cloud_trainer.metrics import Array
from cloud_trainer.networks.backbone import Backbone, Trunk, pool
from cloud_trainer.progress import track
from cloud_trainer.training.descent import best_device
from cloud_trainer.training.recipe import Recipe
from edge_agent.decision import Classes
from edge_agent.runtime.onnx import Floats

_EXTREMES = 24


@torch.no_grad()
def pooled(trunk: Trunk, inputs: Iterable[Floats], count: int) -> Array:
    device = best_device()
    trunk.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    images = (torch.from_numpy(image)[None].to(device, memory_format=torch.channels_last) for image in inputs)
    return np.array([pool(trunk(i))[0].cpu().numpy() for i in track(images, "Embedding", count)], np.float64)


def pooled_samples(trunk: Trunk, photos: Photos, classes: Classes, cameras: int, recipe: Recipe) -> Samples:
    """Each photo's pooled channels, once as it is and once through each of `cameras` simulated cameras."""
    views = [(index, camera) for index in range(len(photos)) for camera in range(1 + cameras)]
    rows = pooled(trunk, (_view(photos, *view, recipe) for view in views), len(views))
    examples = [photos.examples[index] for index, _ in views]
    labels, patients = np.array([e.label for e in examples]), np.array([e.patient for e in examples])
    return Samples(classes, rows, labels, patients, np.ones(len(rows)))


def extremes(photos: Photos, samples: Samples, recipe: Recipe) -> Tensor:
    """A few of the views behind `pooled_samples` that together drive each channel about as far as all do."""
    views = len(samples.labels) // len(photos)
    shares = samples.features / (samples.features.max(axis=0) + 1e-9)
    reached, chosen = np.zeros(shares.shape[1]), []
    for _ in range(_EXTREMES):
        chosen.append(int(np.maximum(shares, reached).sum(axis=1).argmax()))
        reached = np.maximum(reached, shares[chosen[-1]])
    return torch.from_numpy(np.array([_view(photos, *divmod(row, views), recipe) for row in chosen]))


def _view(photos: Photos, index: int, camera: int, recipe: Recipe) -> Floats:
    rng = np.random.default_rng([recipe.seed, recipe.epochs + camera, index]) if camera else None
    return photos.view(index, rng)


@dataclass(frozen=True)
class Projection:
    """The principal components of the standardised channels, scaled to a mean variance of 1."""

    matrix: Array
    offset: Array

    @classmethod
    def fit(cls, pooled: Array, count: int) -> "Projection":
        spread = _spread(pooled)
        # With too few photos for each component, the last ones' spread would be far too small.
        count = min(count, max(len(pooled) // 4, 2), pooled.shape[1])
        components = PCA(count, svd_solver="covariance_eigh").fit(pooled / spread)
        matrix = components.components_ / spread / np.sqrt(components.explained_variance_.mean() + 1e-12)
        return cls(matrix, -matrix @ pooled.mean(axis=0))

    def led_by_grades(self, samples: Samples) -> "Projection":
        """Its last components give way to a direction for each step of the scale, which come first.

        Together they count three times the rest in a distance, so that a radial head follows the disease
        and not the camera.
        """
        rows, steps = samples.features, np.unique(samples.labels)[:-1]
        if len(self.offset) < 4 * len(steps):
            return self
        spread = _spread(rows)
        ridge = Ridge(rows.size / 250).fit(rows / spread, samples.labels[:, None] > steps)
        leading = ridge.coef_.reshape(len(steps), -1) / spread
        leading *= np.sqrt(3 * len(self.offset) / len(steps)) / (rows @ leading.T).std(axis=0)[:, None]
        matrix = np.vstack([leading, self.matrix[: -len(steps)]])
        return Projection(matrix, -matrix @ rows.mean(axis=0))

    def __call__(self, pooled: Array) -> Array:
        return pooled @ self.matrix.T + self.offset

    def after(self, trunk: Trunk) -> Backbone:
        return Backbone(trunk, *(torch.from_numpy(a.astype(np.float32)) for a in (self.matrix, self.offset)))


def _spread(pooled: Array) -> Array:
    spread: Array = pooled.std(axis=0)
    return spread + float(0.1 * spread.mean() + 1e-9)  # a channel that is nearly dead is not magnified
