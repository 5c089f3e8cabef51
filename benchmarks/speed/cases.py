"""Each task's inputs at three sizes, as files. All are synthetic."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from benchmarks.speed.inputs import CAMERA, fundus, jpeg
from tests import hearts
from tests.conftest import _train_on_phantoms

SIZES = ("warm-up", "small", "large", "ten times")


@dataclass(frozen=True)
class Case:
    task: str
    size: str
    described: str
    files: list[Path]
    instances: list[Path]
    """The same as DICOM, which a table has no form in."""
    scans: int = 1


def write_cases(folder: Path, sizes: int) -> Iterator[Case]:
    """The first `sizes` of SIZES."""
    for task, write in {
        "retina": _photo,
        "ecg": _printout,
        "cardiac-mri": _cine,
        "heart-risk": _table,
    }.items():
        for number, size in enumerate(SIZES[:sizes]):
            (own := folder / task / str(number)).mkdir(parents=True)
            yield Case(task, size, *write(own, number))


def _photo(folder: Path, size: int) -> tuple:
    width, height = ((768, 512), (768, 512), CAMERA, (9486, 6324))[size]
    return _picture(folder, fundus(width, height, size), width, height, "OP")


def _printout(folder: Path, size: int) -> tuple:
    scale = (1, 1, 2, 6.3)[size]
    page = cv2.resize(hearts.printout(seed=size), None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    return _picture(folder, jpeg(page[..., ::-1]), *page.shape[1::-1], "ECG")


def _picture(folder: Path, content: bytes, width: int, height: int, modality: str) -> tuple:
    (file := folder / "scan.jpg").write_bytes(content)
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    image.update({"SOPClassUID": uid.SecondaryCaptureImageStorage, "SOPInstanceUID": uid.generate_uid()})
    image.update({"Modality": modality, "PatientID": "1", "StudyInstanceUID": uid.generate_uid()})
    image.update({"Rows": height, "Columns": width, "SamplesPerPixel": 3, "PlanarConfiguration": 0})
    image.update({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0})
    image.update({"PhotometricInterpretation": "YBR_FULL_422", "PixelData": encapsulate([content])})
    image.save_as(folder / "scan.dcm", enforce_file_format=True)
    return f"{width * height / 1e6:.2g} megapixels", [file], [folder / "scan.dcm"]


def _cine(folder: Path, size: int) -> tuple:
    phases = (8, 8, 25, 100)[size]
    images, _ = hearts.phantom(seed=size, squeezes=np.sin(np.pi * np.arange(phases) / phases) ** 2)
    if phases == 100:  # the most that is taken, so the rest of the ten times is in pixels
        images = np.pad(images, [(0, 0), (0, 0), (23, 23), (26, 26)], "edge")
    files = hearts.write_series(folder, images, StudyInstanceUID=uid.generate_uid())
    return f"{len(files):,} DICOM files", files, files


def _table(folder: Path, size: int) -> tuple:
    count = (1, 1, 200, 2000)[size]
    rows = (f"{size}-{n},{row}" for n, row in enumerate(islice(cycle([hearts.WELL, hearts.ILL]), count)))
    (file := folder / "table.csv").write_text("\n".join([f"patient_id,{hearts.HEADER}", *rows, ""]))
    return f"{count:,} row(s)", [file], [], count


def train_mri(folder: Path) -> None:
    """Write `folder`/mri.bundle: the tests' tiny network, since no MRI model comes with Diascreen."""
    folder.mkdir()
    _train_on_phantoms(folder)
