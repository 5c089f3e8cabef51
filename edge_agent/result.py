"""What screening says about one scan."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal

Status = Literal["ok", "ungradable", "rejected"]
Outcome = Literal["urgent", "refer", "routine", "retake"]
Eye = Literal["left", "right"]

MAX_FEATURES = 256
NO_MODEL = "none"
"""The `model` and `runtime` of a result for a task that has no model."""


@dataclass(frozen=True, kw_only=True)
class Subject:
    """Whose scan it is, as far as the site's pattern or the scan's own tags say."""

    patient_id: str | None = None
    accession: str | None = None
    eye: Eye | None = None
    study_uid: str | None = None


@dataclass(frozen=True, kw_only=True)
class Result(Subject):
    """One scan's result; docs/results.md describes each field. One that contradicts itself cannot be made."""

    scan_id: str
    file: str | None = None
    task: str
    status: Status
    outcome: Outcome
    reason: str | None = None
    label: str | None = None
    probabilities: dict[str, float] | None = None
    grade: int | None = None
    referable: bool | None = None
    referable_score: float | None = None
    unfamiliarity: float | None = None
    measurements: dict[str, float] | None = None
    model: str
    runtime: str
    backbone_id: str | None = None
    features: bytes | None = field(default=None, repr=False)
    """What the head saw, as little-endian float16."""

    # The daemon adds these.
    site: str | None = None
    device: str | None = None
    screened_at: datetime | None = None
    picked_for_review: bool | None = None
    review_probability: float | None = None

    def __post_init__(self) -> None:
        finding = (self.label, self.probabilities, self.referable, self.referable_score)
        if self.status != "ok":
            if (
                self.outcome != "retake"
                or not self.reason
                or any(x is not None for x in (*finding, self.grade))
            ):
                raise ValueError(
                    "a scan that was not graded needs a reason, the outcome 'retake' and no finding"
                )
        elif None in finding or self.outcome not in (("refer", "urgent") if self.referable else ("routine",)):
            raise ValueError("a graded scan needs a finding, and an outcome that agrees with it")
        elif self.grade is not None and self.grade not in ((2, 3, 4) if self.referable else (0, 1)):
            raise ValueError("the grade contradicts the referral decision")

    def to_json(self) -> dict[str, Any]:
        """Every field but the features, as JSON values."""
        values = {f.name: getattr(self, f.name) for f in _REPORTED}
        return values | {"screened_at": self.screened_at and self.screened_at.isoformat()}


_REPORTED = sorted((f for f in fields(Result) if f.name != "features"), key=lambda f: f.name != "scan_id")
