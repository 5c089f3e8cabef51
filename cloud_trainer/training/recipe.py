"""Every setting of a training run. docs/training.md and docs/heart.md describe each."""

from typing import Annotated

from pydantic import Field

from edge_agent.config import Settings
from edge_agent.result import MAX_FEATURES
from edge_agent.tasks.retina.field import Preparation

Blocks = list[Annotated[int, Field(ge=1, le=64)]]


class HeadRecipe(Settings):
    """What every task has."""

    task: str
    head: str = "rbf"
    required_sensitivity: float = Field(default=0.9, gt=0, lt=1)
    held_out: float = Field(default=0.15, gt=0, lt=0.5)
    seed: int = Field(default=0, ge=0)


class NetworkRecipe(HeadRecipe):
    """For a task with a backbone."""

    backbone: str = "densenet"
    blocks: Blocks | None = Field(default=None, min_length=1, max_length=5)
    weights: str | None = None
    epochs: int = Field(default=12, ge=0)
    batch_size: int = Field(default=8, ge=2)
    learning_rate: float = Field(default=3e-4, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)

    @property
    def layers(self) -> list[int]:
        return self.blocks or ([6, 12, 12] if self.backbone.startswith("densenet") else [1, 1, 2, 2])


class Recipe(NetworkRecipe, Preparation):
    """The default task's."""

    task: str = "retina"
    features: int = Field(default=128, ge=2, le=MAX_FEATURES)
    cameras: int = Field(default=1, ge=0, le=16)
    distil: bool = False

    @property
    def preparation(self) -> Preparation:
        """The settings that a device needs too."""
        return Preparation(**self.model_dump(include=set(Preparation.model_fields)))
