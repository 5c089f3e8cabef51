"""ACDC and the ECG printouts, as their authors publish them or under a labels table."""

from pathlib import Path

from cloud_trainer.data.labels import Example, read_labels, require_none
from cloud_trainer.data.splits import mark
from cloud_trainer.reproduce.report import Trial
from edge_agent.decision import CARDIAC_DIAGNOSES, ECG_FINDINGS
from edge_agent.errors import DiascreenError
from edge_agent.scans import find_scans
from edge_agent.scans.series import Series

_ECG_FOLDERS = {
    "Normal Person": "normal",
    "abnormal heartbeat": "abnormal",
    "Myocardial Infarction Patients": "mi",
    "History of MI": "post_mi",
}


def acdc(trial: Trial) -> list[Example]:
    found = trial.find(
        "acdc/labels.csv", "acdc", "ACDC", source="https://www.creatis.insa-lyon.fr/Challenge/acdc"
    )
    if found.is_file():
        return read_labels([found], CARDIAC_DIAGNOSES)
    examples, faults = [], []
    for card in sorted(found.rglob("Info.cfg")):
        try:
            examples.append(_patient(card))
        except (KeyError, ValueError):
            faults.append(f"{card} must give ED, ES, Height, Weight and one of ACDC's five Groups")
    require_none(faults)
    if not examples:
        raise DiascreenError(f"{found} holds neither labels.csv nor patients' folders with an Info.cfg.")
    return examples


def _patient(card: Path) -> Example:
    lines = (line.partition(":") for line in card.read_text("utf-8-sig").splitlines())
    about, name = {key.strip(): value.strip() for key, _, value in lines}, card.parent.name
    images, masks = (
        tuple(card.with_name(f"{name}_frame{int(about[phase]):02}{kind}.nii.gz") for phase in ("ED", "ES"))
        for kind in ("", "_gt")
    )
    scan = Series(images, height_cm=float(about["Height"]), weight_kg=float(about["Weight"]), paired=True)
    label = CARDIAC_DIAGNOSES.names.index(CARDIAC_DIAGNOSES.aliases[about["Group"]])
    return Example(scan, label, name, "", "ACDC", masks)


def printouts(trial: Trial) -> list[Example]:
    """The download repeats most of its files, and names no patients: each distinct page counts as one."""
    found = trial.find("ecg/labels.csv", "ecg", source="https://doi.org/10.17632/gwbz3fsgp8.2")
    if found.is_file():
        return read_labels([found], ECG_FINDINGS)
    pages = {
        mark(file): Example(file, ECG_FINDINGS.names.index(label), mark(file).hex(), "", "ECG")
        for file in sorted(find_scans([found]))
        for words, label in _ECG_FOLDERS.items()
        if words in file.parent.name
    }
    if not pages:
        raise DiascreenError(f"{found} holds neither labels.csv nor the download's four folders of pictures.")
    return list(pages.values())
