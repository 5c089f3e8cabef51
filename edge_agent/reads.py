"""What people add to a result (second reads and corrections), and what a device says of itself."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from edge_agent.decision import CLASSES
from edge_agent.result import Eye, Outcome, Result

UNGRADABLE = "ungradable"
OTHER_DISEASE = "other_disease"


def verdicts(task: str) -> dict[str, Outcome]:
    """Each label that a second read of `task` may give, and what it calls for."""
    if task not in CLASSES:
        raise ValueError(f"the task is not one of {', '.join(CLASSES)}")
    return {**CLASSES[task].outcomes, UNGRADABLE: "retake", OTHER_DISEASE: "refer"}


@dataclass(frozen=True, kw_only=True)
class SecondRead:
    """A person's verdict on a scan. Raises ValueError if the label is not one of the task's `verdicts`.

    The last to reach the hub stands, unless its device has since made another.
    """

    scan_id: str
    task: str
    label: str
    reader: str
    read_at: datetime | None = None
    """For people to see. Nothing is ordered by it."""

    def __post_init__(self) -> None:
        if self.label not in verdicts(self.task):
            raise ValueError(f"a read of {self.task} is one of {', '.join(verdicts(self.task))}")
        if not self.reader.strip():
            raise ValueError("a read must say who gave it")

    @property
    def outcome(self) -> Outcome:
        return verdicts(self.task)[self.label]

    @property
    def grade(self) -> int | None:
        classes = CLASSES[self.task]
        return classes.names.index(self.label) if classes.ordinal and self.label in classes.names else None


@dataclass(frozen=True, kw_only=True)
class Correction:
    """Whose scan it really is. It replaces all three fields, and is ordered as a `SecondRead` is."""

    scan_id: str
    patient_id: str | None
    accession: str | None
    eye: Eye | None
    author: str

    def __post_init__(self) -> None:
        if not self.author.strip():
            raise ValueError("a correction must say who made it")

    def apply(self, result: Result) -> Result:
        return replace(result, patient_id=self.patient_id, accession=self.accession, eye=self.eye)


@dataclass(frozen=True)
class Case:
    """A result, with any correction applied, and its standing read, which supersedes the model."""

    result: Result
    read: SecondRead | None = None

    @property
    def outcome(self) -> Outcome:
        return (self.read or self.result).outcome

    @property
    def label(self) -> str | None:
        """None if the scan could not be graded."""
        return None if self.outcome == "retake" else (self.read or self.result).label

    @property
    def grade(self) -> int | None:
        return (self.read or self.result).grade

    @property
    def awaits_review(self) -> bool:
        return bool(self.result.picked_for_review) and self.read is None

    def to_json(self) -> dict[str, Any]:
        """The result's fields as they stand. After a read, `model_finding` holds what the model said."""
        values = self.result.to_json()
        if not (read := self.read):
            return values | {"second_read": None, "model_finding": None}
        graded = self.outcome != "retake"
        standing = {
            "status": "ok" if graded else "ungradable",
            "outcome": self.outcome,
            "reason": None if graded else "The second reader could not grade it. Take it again.",
            "label": self.label,
            "grade": self.grade,
            "referable": self.outcome != "routine" if graded else None,
            "probabilities": None,
            "referable_score": None,
        }
        given = {
            "label": read.label,
            "reader": read.reader,
            "read_at": read.read_at and read.read_at.isoformat(),
        }
        return values | standing | {"second_read": given, "model_finding": {k: values[k] for k in standing}}


@dataclass(frozen=True, kw_only=True)
class RunningModel:
    model: str
    runtime: str
    release: int | None = None
    """None for a starter, or a model that was given by hand."""


@dataclass(frozen=True, kw_only=True)
class StatusReport:
    """How a device stands. The hub keeps the last to arrive, so send a fresh one and never queue it."""

    software_version: str
    pending: int
    refused: int = 0
    models: dict[str, RunningModel] = field(default_factory=dict)
    """By task."""
