"""The manifest: every setting that a model needs, and the hash of each other part."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

FORMAT = 1

Share = Annotated[float, Field(ge=0, le=1)]
PartName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.-]{0,63}$")]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Decision(Section):
    """How the head's probabilities become a referral and a label."""

    required_sensitivity: Share
    threshold: Share
    """A scan is referable when its referable score reaches this."""
    preferences: list[float]
    """Added to each class's log-probability, to choose among the classes on the decided side."""


class Evaluation(Section):
    """Figures through the exported bundle, on scans that neither training nor tuning saw."""

    data: str
    scans: int
    patients: int
    refused: int
    """Scans that were not graded. Each counts as a referral."""
    auc: Share
    sensitivity: Share
    specificity: Share
    kappa: float


class Manifest(Section):
    format: Literal[1] = 1
    task: str
    name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,63}$")]
    classes: list[str]
    preparation: dict[str, Any]
    """The task's own settings for preparing a scan."""
    check: dict[str, Any]
    """The task's own settings for its quality gate. Tuning never changes them."""
    feature_spread: list[Annotated[float, Field(gt=0)]] = [1.0]
    """Each feature's standard deviation on the training data, where its mean is 0. Unfamiliarity's unit."""
    decision: Decision
    training: dict[str, Any]
    """The recipe and data behind the model. A device does not read it."""
    evaluation: Evaluation | None = None
    parts: dict[PartName, Digest] = {}

    @model_validator(mode="after")
    def _one_preference_a_class(self) -> "Manifest":
        if len(self.decision.preferences) != len(self.classes):
            raise ValueError("the decision needs one preference for each class")
        return self
