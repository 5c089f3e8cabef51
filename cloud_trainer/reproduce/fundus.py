"""The experiments' fundus photos: DeepDRiD, as its authors publish it or under a labels table."""

from pathlib import Path

from cloud_trainer.data.labels import Example, Folder, read_labels, require_none
from cloud_trainer.demo.synthetic import paint_clinic
from cloud_trainer.reproduce.report import Trial
from edge_agent.decision import RETINOPATHY
from edge_agent.scans.table import read_table

_SOURCE = "https://github.com/deepdrdoc/DeepDRiD"
_EYES = ("left_eye_DR_Level", "right_eye_DR_Level")
_COLUMNS = ("patient_id", "image_id", *_EYES)


def graded_photos(trial: Trial, scratch: Path) -> list[Example]:
    """A quick run with no data paints its photos in `scratch`."""
    if trial.quick and not trial.data:
        return read_labels([paint_clinic(scratch, 20)], RETINOPATHY)
    found = trial.find(
        "deepdrid/labels.csv",
        *(f"{root}regular_fundus_images" for root in ("DeepDRiD/", "DeepDRiD-master/", "")),
        source=_SOURCE,
    )
    if found.is_file():
        return read_labels([found], RETINOPATHY)
    return _part(found / "regular-fundus-training", "train") + _part(
        found / "regular-fundus-validation", "test"
    )


def _part(folder: Path, split: str) -> list[Example]:
    """Each row grades only the eye that its photo shows."""
    photos, examples, faults = Folder(folder), [], []
    for row in read_table(folder / f"{folder.name}.csv", dict.fromkeys(_COLUMNS, ()), _COLUMNS):
        grades = {row.cells[eye].removesuffix(".0") for eye in _EYES} - {""}
        try:
            if len(grades) != 1 or not grades <= set("01234") or not row.cells["patient_id"]:
                raise ValueError("it needs a patient, and one eye's grade from 0 to 4")
            photo = photos.find(row.cells["image_id"])
            examples.append(Example(photo, int(grades.pop()), row.cells["patient_id"], split, "DeepDRiD"))
        except ValueError as fault:
            faults.append(f"{row.place}: {fault}")
    require_none(faults)
    return examples
