"""Two sets of the UCI Machine Learning Repository, as it serves them or unpacked."""

import io
import logging
import re
import tarfile
import zipfile
import zlib
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath

import ncompress
import numpy as np
from scipy.sparse.csgraph import connected_components

from cloud_trainer.data.labels import require_none
from cloud_trainer.metrics import Array, Labels
from cloud_trainer.reproduce.report import Trial
from edge_agent.errors import DiascreenError
from edge_agent.tasks.heart_risk.rows import read_patients
from edge_agent.tasks.heart_risk.values import read_values, to_number

log = logging.getLogger(__name__)

_CLEVELAND = "processed.cleveland.data"
_LOGS = "diabetes-data.tar.Z"
_GLUCOSE = {48, *range(57, 65)}
_INSULIN = {33: 1, 34: 2, 35: 2}  # the column of regular insulin, and of the two slower kinds
_LEAST_SHARED = 10
_DAMAGED = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, KeyError, ValueError)

Event = tuple[datetime, int, float]


def cleveland_patients(trial: Trial) -> tuple[list[dict[str, float]], Labels]:
    """Each patient's known values, and whether they have coronary disease."""
    names = ("heart+disease.zip", _CLEVELAND, f"heart+disease/{_CLEVELAND}", f"uci-heart/{_CLEVELAND}")
    file = trial.find(*names, source="https://archive.ics.uci.edu/dataset/45/heart+disease")
    try:
        patients = read_patients(_content(file, _CLEVELAND), {"label": ("num",)})
    except (*_DAMAGED, DiascreenError) as error:
        raise DiascreenError(f"{file} cannot be read: {error}") from error
    values, labels, faults = [], [], []
    for patient in patients:
        try:
            label = to_number(patient.row.cells.get("label", ""))
            if patient.fault or label not in range(5):
                raise DiascreenError(patient.fault or "its diagnosis must be from 0 to 4")
            values.append(read_values(patient.row.cells))
            labels.append(label != 0)
        except DiascreenError as fault:
            faults.append(f"{file}, {patient.row.place}: {fault}")
    require_none(faults)
    return values, np.array(labels, np.intp)


def glucose_logs(trial: Trial) -> list[Array]:
    """A series for each patient: a reading, then the regular and the slow insulin taken before the next."""
    names = ("diabetes.zip", _LOGS, "Diabetes-Data", "uci-diabetes.tar.gz")
    found = trial.find(*names, source="https://archive.ics.uci.edu/dataset/34/diabetes")
    try:
        files = [content.decode("utf-8-sig") for _, content in sorted(_log_files(found).items())]
    except _DAMAGED as error:
        raise DiascreenError(f"{found} cannot be read: {error}") from error
    logs = list(map(_events, files))
    if left_out := sum(len(text.splitlines()) for text in files) - sum(map(len, logs)):
        log.warning("%d lines of the logs are repeated or unreadable, and are left out.", left_out)
    readings = [{event for event in events if event[1] in _GLUCOSE} for events in logs]
    if not any(readings):
        raise DiascreenError(f"{found} holds no glucose readings in files named data-01 and so on.")
    # Some files repeat weeks of another: they are one patient, who must not be on both sides of a split.
    shared = np.array([[len(one & other) for one in readings] for other in readings])
    count, patient = connected_components(shared >= _LEAST_SHARED)
    merged = [{event for n in np.flatnonzero(patient == each) for event in logs[n]} for each in range(count)]
    return [series for series in map(_series, merged) if len(series) > 1]


def _content(file: Path, member: str) -> bytes:
    if file.suffix != ".zip":
        return file.read_bytes()
    with zipfile.ZipFile(file) as archive:
        return archive.read(member)


def _log_files(found: Path) -> dict[str, bytes]:
    wanted = re.compile(r"data-\d+").fullmatch
    if found.is_dir():
        return {file.name: file.read_bytes() for file in found.iterdir() if wanted(file.name)}
    content = _content(found, _LOGS)
    with tarfile.open(
        fileobj=io.BytesIO(content if found.suffix == ".gz" else ncompress.decompress(content))
    ) as tar:
        return {
            member.name: file.read()
            for member in tar
            if wanted(PurePosixPath(member.name).name) and (file := tar.extractfile(member))
        }


def _events(text: str) -> set[Event]:
    """The published logs have lines with no date, an impossible one, or a value such as `0Hi`. Those go."""
    events = set()
    for line in text.splitlines():
        with suppress(ValueError):
            day, time, code, value = line.split()
            if (1 if int(code) in _GLUCOSE else 0) <= float(value) < np.inf:
                events.add((datetime.strptime(f"{day} {time}", "%m-%d-%Y %H:%M"), int(code), float(value)))
    return events


def _series(events: set[Event]) -> Array:
    """A dose that is logged with a reading was chosen from it, so it counts as coming after."""
    rows: list[list[float]] = []
    last = None
    for time, code, value in sorted(events, key=lambda event: (event[0], event[1] in _INSULIN, event)):
        if code in _GLUCOSE and time != last:
            rows.append([value, 0, 0])
            last = time
        elif code in _INSULIN and rows:
            rows[-1][_INSULIN[code]] += value
    return np.array(rows, np.float64)
