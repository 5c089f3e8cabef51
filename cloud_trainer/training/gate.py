"""The quality gate's use of the embedding: a plane between real fundus photos and drawn impostors."""

import logging

import numpy as np
from sklearn.linear_model import LogisticRegression

from cloud_trainer.data.impostors import impostor
from cloud_trainer.metrics import Array
from cloud_trainer.networks import Trunk
from cloud_trainer.training.embed import Projection, pooled
from cloud_trainer.training.recipe import Recipe
from edge_agent.tasks.retina.quality import Limits

log = logging.getLogger(__name__)

_IMPOSTORS = 300
_LEAST_PHOTOS = 200


def fit_gate(trunk: Trunk, project: Projection, real: Array, recipe: Recipe) -> Limits:
    """`real` are the features of training's photos. A few cannot show how much real ones vary."""
    if len(real) < _LEAST_PHOTOS:
        log.warning("With so few photos, the quality gate will use image measures alone, not the embedding.")
        return Limits()
    rng = np.random.default_rng(recipe.seed)
    drawn = project(pooled(trunk, (impostor(rng, recipe.preparation) for _ in range(_IMPOSTORS)), _IMPOSTORS))
    spread = real.std(axis=0)
    is_real = np.arange(len(real) + len(drawn)) < len(real)
    plane = LogisticRegression(C=0.01, solver="newton-cholesky").fit(
        np.vstack([real, drawn]) / spread, is_real
    )
    direction = (plane.coef_[0] / spread).round(5)
    # Well beyond all but the oddest real photos, so that a strange camera's still pass.
    oddest, nearest = np.percentile(real @ direction, 0.2), np.percentile(drawn @ direction, 95)
    least = oddest - max((oddest - nearest) / 3, (real @ direction).std() / 2)
    return Limits(likeness=direction.tolist(), least_likeness=float(least))
