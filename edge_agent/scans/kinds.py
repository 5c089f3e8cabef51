"""What kind of file something is, from its start and its name."""

import hashlib
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edge_agent.errors import Rejected
from edge_agent.scans.finding import is_dicom, read_scan
from edge_agent.scans.scan import Source

PHASE = re.compile(r"(.*)_(ed|es)\.nii(\.gz)?", re.IGNORECASE | re.DOTALL)

_HEADER_BYTES = 2**20

_ENDINGS = {
    "nifti": (".nii", ".nii.gz"),
    "table": (".csv", ".tsv", ".xlsx", ".xls", ".data"),
    "zip": (".zip",),
}


@dataclass(frozen=True)
class Kind:
    name: str
    """`nifti`, `table`, `zip`, a DICOM modality such as `MR`, or `other`, as a picture is."""
    group: Hashable = None
    """Files that share this must be screened together. None for a file that stands alone."""
    files: int | None = 1
    """How many files make the group whole. None where only a pause in their arrival can tell."""

    @property
    def key(self) -> str:
        """The group, in a form to store."""
        return hashlib.sha256(ascii(self.group).encode()).hexdigest()[:32]


def kind_of(source: Source) -> Kind:
    """It decodes no pixels and raises nothing: a file that cannot be read is `other`."""
    name = "" if isinstance(source, bytes) else str(source)
    if pair := PHASE.fullmatch(name):
        return Kind("nifti", pair[1], 2)
    for named, endings in _ENDINGS.items():
        if name.lower().endswith(endings):
            return Kind(named)
    try:
        start = source if isinstance(source, bytes) else _start(Path(source))
        if is_dicom(start):
            with suppress(Rejected):
                if (kind := _dicom_kind(start)).group is None and kind.name != "other":
                    return kind  # a large photo need not be read twice
            return _dicom_kind(read_scan(source))
    except (Rejected, OSError):
        return Kind("other")
    nifti = start[344:347] == b"n+1" or start[4:7] == b"n+2" or start[:2] == b"\x1f\x8b"
    return Kind("nifti" if nifti else "other")


def _start(path: Path) -> bytes:
    if not path.is_file():  # opening a pipe would wait for ever
        return b""
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def _dicom_kind(content: bytes) -> Kind:
    from edge_agent.scans.dicom import open_dataset, rejecting_damage, subject_of

    dataset = open_dataset(content, pixels=False)
    with rejecting_damage():
        modality = str(dataset.get("Modality") or "other")
    if modality != "MR":
        return Kind(modality)
    # By study, not by series: some scanners make a series of each slice.
    subject = subject_of(dataset)
    return Kind(modality, (subject.patient_id, subject.study_uid), None)
