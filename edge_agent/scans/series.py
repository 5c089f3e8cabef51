"""Gathering the files of an MRI scan, and packing them as one zip file."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from edge_agent.errors import Rejected, Ungradable
from edge_agent.result import Subject
from edge_agent.scans.finding import MAX_SERIES_BYTES, is_dicom, is_side_file, read_scan
from edge_agent.scans.kinds import PHASE, kind_of
from edge_agent.scans.nifti import Cine, join_phases, read_nifti
from edge_agent.scans.scan import Scan, Source
from edge_agent.scans.subject import identify
from edge_agent.zips import pack, unpack

MAX_SERIES_FILES = 2000

_BODY = "body.json"
_TOO_LARGE = (
    f"The series is over the limit of {MAX_SERIES_FILES} files or {MAX_SERIES_BYTES >> 20} MB. "
    "Export only the short-axis cine stack."
)


@dataclass(frozen=True)
class Series(Scan):
    """A NIfTI pair, a 4-D NIfTI, a DICOM series, or a zip file of any of them."""

    height_cm: float | None = None
    weight_kg: float | None = None
    paired: bool = False
    """The two sources are end-diastole and end-systole, whatever their names."""

    def read_bytes(self) -> bytes:
        if len(self.sources) > MAX_SERIES_FILES:
            raise Rejected(_TOO_LARGE)
        members, size = {}, 0
        for number, source in enumerate(self.sources):
            content = read_scan(source)
            if len(self.sources) == 1:
                return content
            if (size := size + len(content)) > MAX_SERIES_BYTES:
                raise Rejected(_TOO_LARGE)
            # No file's name is kept: the same files under other names, in any order, are the same scan.
            name = f"_{('ed', 'es')[number]}.nii" if self.paired else hashlib.sha256(content).hexdigest()
            members[name] = content
        if self.height_cm and self.weight_kg:
            members[_BODY] = json.dumps({"height_cm": self.height_cm, "weight_kg": self.weight_kg}).encode()
        return pack(dict(sorted(members.items())))

    def identify(self, content: bytes, stated: Subject) -> Subject:
        return identify(first_dicom(content), stated)


def first_dicom(content: bytes) -> bytes:
    """The scan itself or one file of its series; empty if it is not DICOM. Raises `Rejected`."""
    return next((file for _, file in _unpack(content) if is_dicom(file)), b"")


def gather_series(sources: Iterable[Source]) -> Iterator[Scan]:
    groups: dict[tuple[str, Hashable], list[Source]] = defaultdict(list)
    for number, source in enumerate(dict.fromkeys(sources)):
        kind = kind_of(source)
        groups[kind.name, kind.group or number].append(source)
    for (name, _), files in groups.items():
        if name == "MR":
            from edge_agent.scans.dicom_cine import stacks

            yield from (Series(tuple(stack)) for stack in stacks(files))
        elif [_phase(str(file)) for file in sorted(files, key=lambda f: str(f).lower())] == ["ed", "es"]:
            yield Series(tuple(sorted(files, key=lambda file: str(file).lower())), paired=True)
        elif len(files) > 1:
            yield Series(tuple(files), "The pair has two files for one phase. Keep one _ed and one _es file.")
        else:
            yield Series(tuple(files))


def read_cine(content: bytes) -> Cine:
    """Raises `Rejected` if the scan does not open, and `Ungradable` if it is no whole stack of slices."""
    members = dict(_unpack(content))
    body = members.pop(_BODY, None)
    phases = {_phase(name): file for name, file in members.items()}
    if members and all(map(is_dicom, members.values())):
        from edge_agent.scans.dicom_cine import read_dicom_cine

        cine = read_dicom_cine(list(members.values()))
    elif len(members) == 2 and set(phases) == {"ed", "es"} and len(set(map(kind_of, members))) == 1:
        cine = join_phases(read_nifti(phases["ed"]), read_nifti(phases["es"]))
    elif len(members) == 1:
        cine = read_nifti(*members.values())
    else:
        raise Ungradable("The zip file is not one DICOM series or one NIfTI scan. Send each scan by itself.")
    try:
        return replace(cine, **{n: float(json.loads(body)[n]) for n in ("height_cm", "weight_kg") if body})  # type: ignore[arg-type]
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise Rejected(f"{_BODY} must give height_cm and weight_kg as numbers.") from error


def _phase(name: str) -> str | None:
    return match[2].lower() if (match := PHASE.fullmatch(name)) else None


def _unpack(content: bytes) -> Iterator[tuple[str, bytes]]:
    if not content.startswith(b"PK\3\4") or is_dicom(content):
        yield "", content
        return
    try:
        members = unpack(content, MAX_SERIES_BYTES, Rejected(_TOO_LARGE))
        for number, (name, file) in enumerate(one for one in members if not is_side_file(Path(one[0]))):
            if number == MAX_SERIES_FILES:
                raise Rejected(_TOO_LARGE)
            yield name, file
    except ValueError as error:
        raise Rejected(f"The zip file cannot be read: {error}. Zip the scan again.") from error
