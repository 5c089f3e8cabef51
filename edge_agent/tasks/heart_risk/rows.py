"""A table of patients as scans: each row becomes a table of its own, so that no other row can sway it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from edge_agent.errors import DiascreenError
from edge_agent.result import Subject
from edge_agent.scans import read_scan
from edge_agent.scans.scan import Scan, Source
from edge_agent.scans.subject import reconcile
from edge_agent.scans.table import Row, parse_table
from edge_agent.tasks.heart_risk.values import COLUMNS, ESSENTIAL, to_number

HEADINGS: dict[str, Sequence[str]] = {
    name: column.headings.split("|") for name, column in COLUMNS.items()
} | {
    "patient_id": ("mrn", "patient number"),
    "accession": ("accession number",),
    "repeat": (),
}
UNHEADED = (*COLUMNS, "label")
"""The UCI files have no header."""

# The popular copies of the data count these from 0, and so give some of the same codes other meanings.
_ONLY_UCI = {"cp": {4}, "slope": {3}, "thal": {6, 7}}
_NEVER_UCI = {"cp": {0}, "slope": {0}, "thal": {0, 1, 2}}
# These count from 0 here, and many forms count them from 1.
_FROM_ZERO = ("sex", "fbs", "restecg", "exang")
# Excel saves a long number as 1.23457E+11, which would put many people under one ID.
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")


@dataclass(frozen=True, kw_only=True)
class Patient(Scan):
    row: Row
    alone: bool
    """Whether it is its table's only row."""

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [super().name, self.row.place]))

    def read_bytes(self) -> bytes:
        cells = {name: self.row.cells.get(name, "") for name in HEADINGS}
        cells |= {name: repr(n) for name in COLUMNS if (n := to_number(cells[name])) is not None}
        text = io.StringIO()
        csv.writer(text).writerows([cells, cells.values()])
        return text.getvalue().encode()

    def identify(self, content: bytes, stated: Subject) -> Subject:
        """What the site says of a file cannot be true of each patient in it."""
        cells = (self.row.cells.get(name, "") for name in ("patient_id", "accession"))
        patient, accession = (cell if cell and not _ROUNDED.fullmatch(cell) else None for cell in cells)
        own = Subject(patient_id=patient, accession=accession)
        return reconcile(own, replace(stated, eye=None) if self.alone else Subject())


def gather_rows(sources: Iterable[Source]) -> Iterator[Scan]:
    for source in sources:
        try:
            patients: Sequence[Scan] = read_patients(source)
            yield from patients or [Scan((source,), "The table has no rows under its header.")]
        except DiascreenError as error:
            yield Scan((source,), str(error))


def read_patients(source: Source, more: Mapping[str, Sequence[str]] = {}) -> list[Patient]:
    """`more` names further columns to read. Raises `DiascreenError` if this is not such a table."""
    rows = parse_table(read_scan(source), {"patient": (), **HEADINGS, **more}, ESSENTIAL, UNHEADED)
    foreign, native = (sum(bool(_using(codes, row)) for row in rows) for codes in (_NEVER_UCI, _ONLY_UCI))
    from_one = [name for name in _FROM_ZERO if _counts_from_one(name, rows)]
    patients, seen = [], Counter[bytes]()
    for row in rows:
        # A column that is headed only "patient" may hold names, which must not travel.
        if "patient_id" not in row.cells and re.fullmatch(r"(?=.*\d)\S+", row.cells.get("patient", "")):
            row = replace(row, cells=row.cells | {"patient_id": row.cells["patient"]})
        # Two patients with the same values and no ID are still two results.
        cells = Patient((source,), row=row, alone=False).read_bytes()
        seen[cells] += 1
        if seen[cells] > 1 and not row.cells.get("patient_id"):
            row = replace(row, cells=row.cells | {"repeat": str(seen[cells])})
        fault = _fault(row, foreign > native, from_one)
        patients.append(Patient((source,), fault, row=row, alone=len(rows) == 1))
    return patients


def _using(codes: Mapping[str, set[int]], row: Row) -> list[str]:
    return [name for name in codes if to_number(row.cells.get(name, "")) in codes[name]]


def _counts_from_one(name: str, rows: Sequence[Row]) -> bool:
    """One row that is past the last code may be a slip."""
    codes = Counter(to_number(row.cells.get(name, "")) for row in rows)
    return codes[len(COLUMNS[name].codes)] > max(codes[0], 1)


def _fault(row: Row, from_zero: bool, from_one: Sequence[str]) -> str | None:
    if row.surplus:
        return (
            f"The row has {'more' if row.surplus > 0 else 'fewer'} cells than the header, so its values may "
            "be in the wrong columns. Give every column a cell, and quote any that holds the separator."
        )
    for name, column in COLUMNS.items():
        if to_number(row.cells.get(name, "")) is None:
            continue
        if not column.agrees_with(row.remarks[name]):
            return f"The heading of {name} gives another unit or coding. It must be {column.expected}."
        if name in from_one:
            return f"The coding of {name} is ambiguous: it counts from 1. Use words, or {column.expected}."
    numbered = [name for name in _NEVER_UCI if to_number(row.cells.get(name, "")) is not None]
    if from_zero and numbered and not _using(_NEVER_UCI, row) and not _using(_ONLY_UCI, row):
        codes = " ".join(f"{name}: {COLUMNS[name].expected}." for name in numbered)
        return (
            f"The coding of {', '.join(numbered)} is ambiguous: other rows count from 0, as in Kaggle's "
            f"copy. Use words, or these codes. {codes}"
        )
    return None
