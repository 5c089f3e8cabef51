"""The visit rule: one patient's scans for one task at one site on one day, decided by the worst finding."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import date, datetime, timezone
from typing import Any

from edge_agent.reads import Case
from edge_agent.result import Outcome, Result

EARLIEST = datetime(2026, 1, 1, tzinfo=timezone.utc)
"""Before this software existed."""


def local_time() -> datetime | None:
    """None if the clock is not set. It then shows the same day after each start, which would join visits."""
    now = datetime.now().astimezone()
    return now if now >= EARLIEST else None


def day_of(result: Result) -> date | None:
    """In the time zone that the result carries, which is its device's."""
    return result.screened_at.date() if result.screened_at else None


def visit_key(result: Result) -> Hashable:
    """A scan with no patient ID, or no time, is a visit of its own: it may be anyone's."""
    day = day_of(result)
    return result.site, result.task, (result.patient_id, day) if result.patient_id and day else result.scan_id


@dataclass(frozen=True)
class Visit:
    cases: tuple[Case, ...]
    """One or more, with one `visit_key`."""

    @property
    def site(self) -> str | None:
        return self.cases[0].result.site

    @property
    def task(self) -> str:
        return self.cases[0].result.task

    @property
    def patient_id(self) -> str | None:
        return self.cases[0].result.patient_id

    @property
    def day(self) -> date | None:
        return day_of(self.cases[0].result)

    @property
    def outcome(self) -> Outcome:
        """A finding is acted on even if the visit is incomplete. Only a complete one is routine."""
        found = {case.outcome for case in self.cases}
        if "urgent" in found:
            return "urgent"
        if "refer" in found:
            return "refer"
        return "retake" if self.reason else "routine"

    @property
    def reason(self) -> str | None:
        """What the visit lacks, if anything, in an operator's words."""
        graded = [case.result for case in self.cases if case.outcome != "retake"]
        if self.task != "retina":
            return None if graded else "No scan could be graded. Take it again."
        eyes = {result.eye for result in graded}
        if not (missing := [eye for eye in ("left", "right") if eye not in eyes]):
            return None
        if graded and not self.day:
            return (
                "The device's clock was not set, so this photo cannot be paired with the other eye's. "
                "Set the clock, and take both eyes again."
            )
        remedy = "Say which eye each photo shows, or take another." if None in eyes else "Take another."
        return f"No gradable photo of the {' or the '.join(missing)} eye. {remedy}"

    @property
    def awaits_review(self) -> bool:
        return any(case.awaits_review for case in self.cases)

    def to_json(self) -> dict[str, Any]:
        # One healthy eye's grade must not stand for a visit that lacks the other.
        grades = [case.grade for case in self.cases if case.grade is not None and self.outcome != "retake"]
        return {
            "site": self.site,
            "patient_id": self.patient_id,
            "task": self.task,
            "day": self.day and self.day.isoformat(),
            "outcome": self.outcome,
            "reason": self.reason,
            "grade": max(grades, default=None),
            "awaits_review": self.awaits_review,
            "scan_ids": [case.result.scan_id for case in self.cases],
        }


def visits(cases: Iterable[Case]) -> list[Visit]:
    """In the order of each visit's first case."""
    groups: dict[Hashable, list[Case]] = {}
    for case in cases:
        groups.setdefault(visit_key(case.result), []).append(case)
    return [Visit(tuple(group)) for group in groups.values()]
