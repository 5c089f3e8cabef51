"""Clinical values: there is no backbone, and the features are the values."""

import numpy as np

from cloud_trainer.data.splits import require_both_sides
from cloud_trainer.training.recipe import HeadRecipe
from cloud_trainer.training.tasks.run import Learnt, Run, open_all
from edge_agent.tasks.heart_risk import HeartRisk, Preparation
from edge_agent.tasks.heart_risk.values import encode
from edge_agent.tasks.scale import Scale


class RiskRecipe(HeadRecipe):
    task: str = "heart-risk"
    head: str = "predictor"


def learn(run: Run, recipe: RiskRecipe) -> Learnt:
    given = run.split.fit + run.split.tuning
    rows = open_all(given, HeartRisk({}, {}).prepare)
    examples = [given[index] for index in rows]
    require_both_sides(examples, run.classes, "training")
    values = np.array([encode(row.known) for row in rows.values()])
    scale = Scale.of(values)
    samples = run.samples(examples, scale(values))
    return Learnt(Preparation(scale=scale).model_dump(), samples, samples)
