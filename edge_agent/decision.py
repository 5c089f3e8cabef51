"""From a head's probabilities to a referral and a class. Tuning and screening share this."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_agent.result import Outcome


@dataclass(frozen=True)
class Classes:
    outcomes: dict[str, Outcome]
    """Each class's name and what it calls for, in the order of the head's outputs."""
    ordinal: bool
    """Whether the classes are grades of one scale."""
    aliases: dict[str, str] = field(default_factory=dict)
    """What the public data sets' labels call some of the classes."""

    @property
    def names(self) -> list[str]:
        return list(self.outcomes)

    @property
    def referable(self) -> NDArray[np.bool_]:
        return np.array([outcome != "routine" for outcome in self.outcomes.values()])

    def score(self, probabilities: ArrayLike) -> NDArray[np.float64]:
        """The referable score of each row of probabilities."""
        return np.clip(np.asarray(probabilities, np.float64) @ self.referable, 0, 1)

    def decide(self, probabilities: ArrayLike, threshold: float, preferences: ArrayLike) -> NDArray[np.intp]:
        """The class of each row: the best on the side of the threshold where its score lies."""
        allowed = (self.score(probabilities) >= threshold)[..., None] == self.referable
        merit = np.asarray(probabilities) * np.exp(preferences)
        chosen: NDArray[np.intp] = np.where(allowed, merit, -1).argmax(axis=-1)
        return chosen


RETINOPATHY = Classes(
    {
        "no_retinopathy": "routine",
        "mild": "routine",
        "moderate": "refer",
        "severe": "refer",
        "proliferative": "urgent",
    },
    ordinal=True,
    aliases={"NO_DR": "no_retinopathy"}
    | dict.fromkeys(("PROLIFERATE_DR", "PROLIFERATIVE_DR"), "proliferative"),
)

ECG_FINDINGS = Classes(
    {"normal": "routine", "abnormal": "refer", "mi": "urgent", "post_mi": "refer"},
    ordinal=False,
)

CARDIAC_DIAGNOSES = Classes(
    {
        "normal": "routine",
        "dilated_cardiomyopathy": "refer",
        "hypertrophic_cardiomyopathy": "refer",
        "previous_infarct": "refer",
        "abnormal_right_ventricle": "refer",
    },
    ordinal=False,
    aliases={
        "NOR": "normal",
        "DCM": "dilated_cardiomyopathy",
        "HCM": "hypertrophic_cardiomyopathy",
        "MINF": "previous_infarct",
        "RV": "abnormal_right_ventricle",
    },
)

CORONARY_DISEASE = Classes(
    {"normal": "routine", "coronary_disease": "refer"},
    ordinal=False,
    aliases={"0": "normal"} | dict.fromkeys("1234", "coronary_disease"),
)

CLASSES: dict[str, Classes] = {
    "retina": RETINOPATHY,
    "ecg": ECG_FINDINGS,
    "cardiac-mri": CARDIAC_DIAGNOSES,
    "heart-risk": CORONARY_DISEASE,
}
"""Each task's classes, for code that needs no more of a task than these."""
