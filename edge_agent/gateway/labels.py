"""Second reads from a table: `scan_id`, `grade` or `label`, and optionally `reader`."""

import re
from dataclasses import dataclass
from pathlib import Path

from edge_agent.decision import CLASSES, RETINOPATHY
from edge_agent.errors import DiascreenError
from edge_agent.gateway.client import Gateway
from edge_agent.reads import verdicts
from edge_agent.scans.table import Row, plain, read_table
from edge_agent.wire.limits import check_text

_COLUMNS = {
    "scan_id": ("scan",),
    "grade": ("retinopathy_grade", "level"),
    "label": ("diagnosis",),
    "reader": ("grader", "read_by"),
}
_LABELS = {plain(label): label for task in CLASSES for label in verdicts(task)}


@dataclass
class Line:
    """What became of a row: `recorded`, `skipped` (it gave no verdict) or `refused`."""

    place: str
    scan_id: str
    label: str | None = None
    reader: str = ""
    status: str = "recorded"
    reason: str | None = None

    def refuse(self, reason: str) -> None:
        self.status, self.reason = "refused", reason


def label_from_table(gateway: Gateway, table: Path, reader: str = "", site: str | None = None) -> list[Line]:
    """Send the sound rows. `reader` gave those that name nobody. Sending a table twice changes nothing."""
    lines = read_labels(table, reader)
    sound = [line for line in lines if line.status == "recorded"]
    reads = [(line.scan_id, line.label or "", line.reader) for line in sound]
    for index, reason in gateway.add_reads(reads, site).items():
        sound[index].refuse(reason)
    return lines


def read_labels(table: Path, reader: str = "") -> list[Line]:
    rows = read_table(table, _COLUMNS, ["scan_id"])
    if not rows or not {"grade", "label"} & rows[0].cells.keys():
        raise DiascreenError(f"{table} needs a 'grade' or a 'label' column, and a row for each read.")
    lines = [_line(row, reader) for row in rows]
    numbers = [_grade(row.cells.get("label", "")) for row in rows]
    if not {2, 3, 4} & set(numbers):  # a column of 0 and 1 often means "not referable" and "referable"
        for line, row, number in zip(lines, rows, numbers, strict=True):
            if number == 1 and not row.cells.get("grade"):
                line.refuse(
                    "the label 1 could mean grade 1 or referable; write mild, or head the column 'grade'"
                )
    first: dict[str, Line] = {}
    disputed = set()
    for line in lines:
        if line.label and first.setdefault(line.scan_id, line).label != line.label:
            disputed.add(line.scan_id)
    for line in lines:
        if line.label and line.scan_id in disputed:
            line.refuse("another row gives this scan another verdict; keep one")
        elif line.label and first[line.scan_id] is not line:
            line.status, line.reason = "skipped", "an earlier row says the same"
    return lines


def _line(row: Row, reader: str) -> Line:
    line = Line(row.place, row.cells["scan_id"].lower(), reader=row.cells.get("reader") or reader)
    try:
        check_text("scan_id", line.scan_id, required=True)
        check_text("reader", line.reader)
        given = {_label(text) for name in ("grade", "label") if (text := row.cells.get(name))}
        if len(given) > 1:
            raise ValueError("the grade and the label disagree")
        if given:
            line.label = given.pop()
        else:
            line.status, line.reason = "skipped", "it gives no grade or label"
    except ValueError as error:
        line.refuse(str(error))
    return line


def _grade(text: str) -> int | None:
    return int(text[0]) if re.fullmatch(r"[0-4]([.,]0+)?", text) else None


def _label(text: str) -> str:
    if (grade := _grade(text)) is not None:
        return RETINOPATHY.names[grade]
    if re.fullmatch(r"[\w\s-]+", text) and plain(text) in _LABELS:  # "mild?" is not "mild"
        return _LABELS[plain(text)]
    raise ValueError(f"{text!r} is not a grade from 0 to 4, or one of {', '.join(_LABELS.values())}")
