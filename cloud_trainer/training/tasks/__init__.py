"""What differs from one task's training to another's: its recipe, and how it comes by features."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import model_validator

from cloud_trainer.training.recipe import HeadRecipe, Recipe
from cloud_trainer.training.tasks import cardiac_mri, ecg, heart_risk, retina
from cloud_trainer.training.tasks.run import Learnt, Run
from edge_agent.config import Settings, load_settings
from edge_agent.tasks import task_named

TRAINERS: dict[str, tuple[type[HeadRecipe], Callable[[Run, Any], Learnt]]] = {
    "retina": (Recipe, retina.learn),
    "ecg": (ecg.EcgRecipe, ecg.learn),
    "cardiac-mri": (cardiac_mri.MriRecipe, cardiac_mri.learn),
    "heart-risk": (heart_risk.RiskRecipe, heart_risk.learn),
}


class _Task(Settings):
    task: str = "retina"

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, given: Any) -> Any:
        """Which other names are known depends on the task."""
        return given


def load_recipe(file: Path | None, task: str | None, **flags: object) -> HeadRecipe:
    task = load_settings(_Task, file, task=task).task
    task_named(task)
    return load_settings(TRAINERS[task][0], file, task=task, **flags)
