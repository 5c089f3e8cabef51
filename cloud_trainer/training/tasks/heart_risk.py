"""Clinical values: there is no backbone, and the features are the values."""

from cloud_trainer.data.splits import require_both_sides
from cloud_trainer.training.recipe import HeadRecipe
from cloud_trainer.training.tasks.run import Learnt, Run, open_all
from edge_agent.tasks.heart_risk import HeartRisk
from edge_agent.tasks.heart_risk.features import Preparation


class RiskRecipe(HeadRecipe):
    task: str = "heart-risk"
    head: str = "predictor"


def learn(run: Run, recipe: RiskRecipe) -> Learnt:
    given = run.split.fit + run.split.tuning
    rows = open_all(given, HeartRisk({}, {}).prepare)
    examples = [given[index] for index in rows]
    require_both_sides(examples, run.classes, "training")
    preparation = Preparation.of([row.known for row in rows.values()])
    samples = run.samples(examples, [preparation.features(row.known) for row in rows.values()])
    return Learnt(preparation.model_dump(), samples, samples)
