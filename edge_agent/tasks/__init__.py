"""What differs from one kind of scan to another."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from edge_agent.errors import DiascreenError
from edge_agent.scans.kinds import Kind
from edge_agent.scans.scan import Scan, Source, one_a_file
from edge_agent.scans.series import gather_series
from edge_agent.tasks.cardiac_mri import CardiacMri
from edge_agent.tasks.ecg import Ecg
from edge_agent.tasks.heart_risk import HeartRisk
from edge_agent.tasks.heart_risk.rows import gather_rows
from edge_agent.tasks.retina import Retina
from edge_agent.tasks.task import Readable, Reading, Task

__all__ = ["TASKS", "Readable", "Reading", "Task", "task_for", "task_named"]


@dataclass(frozen=True)
class Entry:
    task: type[Task]
    kinds: tuple[str, ...]
    """The kinds of file that can only be this task's."""
    gather: Callable[[Iterable[Source]], Iterator[Scan]] = one_a_file
    caveat: str = ""
    """To be shown with each of its results."""


TASKS = {
    "retina": Entry(Retina, ("OP",)),
    "ecg": Entry(
        Ecg,
        ("ECG",),
        caveat="No result here rules out a heart attack. Anyone with chest pain needs a clinician at once.",
    ),
    "cardiac-mri": Entry(
        CardiacMri,
        ("MR", "nifti", "zip"),
        gather_series,
        "Check the contours before relying on a measurement. "
        "Only five diagnoses are told apart, and no result rules out an infarct.",
    ),
    "heart-risk": Entry(
        HeartRisk,
        ("table",),
        gather_rows,
        "This estimates coronary disease among people sent for angiography. "
        "It is not a risk score for anyone else, and it does not rule disease out.",
    ),
}


def task_named(name: str) -> type[Task]:
    if name not in TASKS:
        raise DiascreenError(f"There is no task {name!r}. This version has: {', '.join(TASKS)}.")
    return TASKS[name].task


def task_for(kind: Kind) -> str | None:
    """None where the file does not say, as a JPEG does not: then its folder must."""
    return next((name for name, entry in TASKS.items() if kind.name in entry.kinds), None)
