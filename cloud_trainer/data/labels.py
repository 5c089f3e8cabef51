"""Reading labelled scans from tables and class folders."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from edge_agent.decision import CLASSES, Classes
from edge_agent.errors import DiascreenError
from edge_agent.scans import find_scans
from edge_agent.scans.scan import Scan
from edge_agent.scans.series import Series, gather_series
from edge_agent.scans.table import Row, plain, read_table
from edge_agent.tasks.heart_risk.rows import read_patients
from edge_agent.tasks.heart_risk.values import to_number

FILE_HEADINGS = ("image", "image_name", "filename", "path", "id_code", "image_id")
_COLUMNS = {
    "file": FILE_HEADINGS,
    "grade": ("retinopathy_grade", "dr_grade", "adjudicated_dr_grade", "level", "diagnosis", "label"),
    "patient": ("patient_id",),
    "split": ("set", "subset"),
}
_SPLITS = {"": "", "test": "test", "testing": "test", "train": "train", "training": "train"} | dict.fromkeys(
    ("val", "valid", "validation", "dev", "tune", "tuning"), "tuning"
)
_IMAGES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".dcm", ".nii", ".gz"}


@dataclass(frozen=True)
class Example:
    file: Path | Scan
    label: int
    patient: str
    split: str
    """`train`, `tuning`, `test`, or empty where the source does not say."""
    source: str
    masks: tuple[Path, ...] = ()
    """An expert's outlines, one for each file of the scan."""


def read_labels(
    sources: Sequence[Path],
    classes: Classes,
    patient_pattern: str | None = None,
    one_per_patient: bool = False,
) -> list[Example]:
    """Read tables and class folders. Every faulty row is reported, before any work starts."""
    pattern = _compiled(patient_pattern)
    reader = next((_READERS[task] for task in _READERS if CLASSES[task] == classes), _picture_rows)
    examples, faults = [], []
    for source in sources:
        whole = source.absolute()
        folder = Folder(source if source.is_dir() else source.parent)
        rows = reader(source)
        if not rows:
            raise DiascreenError(f"{source} holds no labelled scans.")
        if not (pattern or one_per_patient or "patient" in rows[0][0].cells):
            raise DiascreenError(
                f"{source} does not say which patient each scan is of, and two scans of one patient must not "
                "fall on both sides of a split. Add a 'patient' column, give --patient-pattern, or, if no "
                "patient has two scans, --one-per-patient."
            )
        for row, locate in rows:
            try:
                file, masks = locate(folder, row)
                label = _label(row.cells["grade"], classes)
                patient = _patient(row, file, pattern, one_per_patient)
                split = _split(row.cells.get("split", ""))
                examples.append(
                    Example(file, label, patient, split, f"{whole.parent.name}/{whole.name}", masks)
                )
            except ValueError as fault:
                faults.append(f"{row.place}: {fault}")
    require_none(faults)
    return examples


def require_none(faults: Sequence[str]) -> None:
    if faults:
        more = [f"... and {len(faults) - 10} more"] if len(faults) > 10 else []
        raise DiascreenError("\n  ".join(["Mend or remove these first:", *faults[:10], *more]))


class Folder:
    """Finds the files that a table names: by their path from it, or by name alone anywhere below it."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def _by_ending(self) -> dict[tuple[str, ...], list[Path]]:
        """Under each ending of its path, since every patient's folder may hold the same names."""
        index = defaultdict(list)
        for file in find_scans([self._root.absolute()]):
            if file.suffix.lower() in _IMAGES:
                *above, name = map(_folded, file.parts)
                stem = Path(name.removesuffix(".gz")).stem
                for start, last in product(range(len(above) + 1), {name, stem}):
                    index[(*above[start:], last)].append(file)
        return index

    def find(self, name: str) -> Path:
        given = Path(name.replace("\\", "/"))
        if os.path.isfile(self._root / given):  # noqa: PTH113 (Path's raises on a name that is too long)
            return self._root / given
        matches = self._by_ending.get(tuple(map(_folded, given.parts)), [])
        if len(matches) > 1:
            raise ValueError(f"{name!r} could be {matches[0]} or {matches[1]}; give its path")
        if not matches:
            raise ValueError(f"there is no image {name!r} in or below {self._root}, the table's folder")
        return matches[0]


def _folded(name: str) -> str:
    """macOS and Windows spell one accented letter in two ways."""
    return unicodedata.normalize("NFC", name).casefold()


Located = tuple[Path | Scan, tuple[Path, ...]]
Listing = list[tuple[Row, Callable[[Folder, Row], Located]]]
"""Each row of labels, and how to find its scan and its masks."""


def _picture_rows(source: Path) -> Listing:
    rows = _folder_rows(source) if source.is_dir() else read_table(source, _COLUMNS, ("file", "grade"))
    return [(row, lambda folder, row: (folder.find(row.cells["file"]), ())) for row in rows]


def _cine_rows(source: Path) -> Listing:
    """`file` is end-diastole where there is an `es`, and otherwise a whole scan or its folder."""
    more = ("es", "ed_mask", "es_mask", "height_cm", "weight_kg")
    columns = _COLUMNS | dict.fromkeys(more, ()) | {"file": ("ed", *FILE_HEADINGS)}

    def locate(folder: Folder, row: Row) -> Located:
        cells = {name: text for name, text in row.cells.items() if text}
        if "es" not in cells:
            whole = source.parent / row.cells["file"]
            scans = list(
                gather_series(find_scans([whole if whole.is_dir() else folder.find(row.cells["file"])]))
            )
            if len(scans) != 1:
                raise ValueError(f"{whole} is not exactly one scan")
            return scans[0], ()
        files = tuple(folder.find(row.cells[name]) for name in ("file", "es"))
        height, weight = (to_number(cells.get(name, "")) for name in ("height_cm", "weight_kg"))
        masks = tuple(folder.find(cells[name]) for name in ("ed_mask", "es_mask") if name in cells)
        return Series(files, height_cm=height, weight_kg=weight, paired=True), masks

    return [(row, locate) for row in read_table(source, columns, ("file", "grade"))]


def _value_rows(source: Path) -> Listing:
    """The table is the scans too."""
    try:
        patients = read_patients(source, {"label": ("num", "diagnosis", "disease", "target"), "split": ()})
    except DiascreenError as error:
        raise DiascreenError(f"{source}: {error}") from error
    if patients and "label" not in patients[0].row.cells:
        raise DiascreenError(f"{source} needs a column 'label': 0 for no disease, 1 to 4 for disease.")
    scans = {patient.name: patient for patient in patients}
    renamed = {"label": "grade", "patient_id": "patient"}
    return [
        (
            Row(name, {"file": name} | {renamed.get(c, c): text for c, text in patient.row.cells.items()}),
            lambda _, row: (scans[row.place], ()),
        )
        for name, patient in scans.items()
    ]


_READERS = {"cardiac-mri": _cine_rows, "heart-risk": _value_rows}


def _folder_rows(root: Path) -> list[Row]:
    """`root/CLASS/...`, or `root/SPLIT/CLASS/...`."""
    rows = []
    for file in find_scans([root]):
        folders = list(file.relative_to(root).parent.parts)
        split = folders.pop(0) if folders and plain(folders[0]) in _SPLITS else ""
        if folders:
            rows.append(
                Row(str(file), {"file": str(file.relative_to(root)), "grade": folders[0], "split": split})
            )
    return rows


def _label(text: str, classes: Classes) -> int:
    names = [plain(name) for name in classes.names]
    if plain(text) in names and "?" not in text:
        return names.index(plain(text))
    if alias := classes.aliases.get(re.sub(r"[.,]0+$", "", text).upper()):
        return classes.names.index(alias)
    if classes.ordinal and (number := to_number(text)) is not None and number in range(len(names)):
        return int(number)
    numbers = f"0 to {len(names) - 1}, or " if classes.ordinal else ""
    raise ValueError(f"{text!r} is not a class: use {numbers}{', '.join(classes.names)}")


def _split(text: str) -> str:
    if plain(text) not in _SPLITS:
        raise ValueError(f"the split {text!r} is not train, validation or test")
    return _SPLITS[plain(text)]


def _patient(row: Row, file: Path | Scan, pattern: re.Pattern[str] | None, one_per_patient: bool) -> str:
    if patient := row.cells.get("patient"):
        return patient
    if pattern:
        # A class or split folder in the match would make two patients of one.
        path = row.cells["file"].replace("\\", "/")
        match = pattern.search(path if "/" in pattern.pattern.replace("[^/]", "") else Path(path).name)
        if not match or not (patient := match[pattern.groupindex.get("patient_id", min(pattern.groups, 1))]):
            raise ValueError(f"--patient-pattern finds no patient in {row.cells['file']!r}")
        return patient
    if not one_per_patient:
        raise ValueError("the patient is blank")
    return os.path.realpath(str(file))  # the split must not depend on how the table's path was typed


def _compiled(pattern: str | None) -> re.Pattern[str] | None:
    try:
        return re.compile(pattern) if pattern else None
    except (re.error, OverflowError, RecursionError) as error:
        raise DiascreenError(f"--patient-pattern is not a regular expression: {error}") from error
