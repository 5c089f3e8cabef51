"""DenseNet-RBFNN on cardiac MRI and ECG printouts, beside itself without CHE and Otsu, and a softmax head."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from cloud_trainer.data.labels import Example
from cloud_trainer.demo import synthetic_hearts
from cloud_trainer.reproduce.dots import dot_plot
from cloud_trainer.reproduce.heart_images import downloads, ecg, mri
from cloud_trainer.reproduce.heart_images.heads import DENSE, RBFNN, SOFTMAX, WITH, WITHOUT
from cloud_trainer.reproduce.report import Claim, Report, Table, Trial, beats, spread
from cloud_trainer.training.tasks.cardiac_mri import MriRecipe
from cloud_trainer.training.tasks.ecg import EcgRecipe
from edge_agent.decision import ECG_FINDINGS
from edge_agent.scans.nifti import Cine


def run(trial: Trial) -> Report:
    seeds, folds = trial.seeded(full=3, quick=1), 2 if trial.quick else 5
    with tempfile.TemporaryDirectory() as scratch:
        if trial.quick:
            hearts, pages = _phantoms(), _drawn_pages(Path(scratch))
            segmenting = MriRecipe(size=32, pixel_mm=5, blocks=[1, 1], epochs=1, learning_rate=0.02)
            embedding = EcgRecipe(blocks=[1], weights="none")
        else:
            pages, hearts = downloads.printouts(trial), mri.read_hearts(downloads.acdc(trial))
            segmenting, embedding = MriRecipe(size=64, pixel_mm=2.5, blocks=[2, 3, 4], epochs=3), EcgRecipe()
        printed = Table("ECG: accuracy", ecg.compare(pages, embedding, folds, seeds))
    scanned = Table("Cardiac MRI: accuracy, and Dice", mri.compare(hearts, segmenting, seeds))
    method = (
        f"MRI: {len(hearts)} patients, of whom each seed leaves a third out. The segmenter is small and "
        f"briefly trained: {segmenting.size} pixels of {segmenting.pixel_mm} mm, placed from the experts' "
        f"masks; epochs: {segmenting.epochs}. ECG: {len(pages)} pages in {folds} folds by patient, through "
        "a frozen DenseNet; without CHE and Otsu, ink is whatever is darker than half of white. A scan that "
        f"cannot be measured counts as wrong. No head is tuned. Seeds: {len(seeds)}."
    )
    overlap = _claim("MRI: CHE and Otsu help the segmenter", scanned, (WITH, mri.DICE), (WITHOUT, mri.DICE))
    claims = [overlap, *_claims("MRI", scanned), *_claims("ECG", printed)]
    return Report(method, [scanned, printed], claims, {"mri": dot_plot(scanned), "ecg": dot_plot(printed)})


def _claims(title: str, table: Table) -> Iterator[Claim]:
    yield _claim(f"{title}: CHE and Otsu help the RBFNN", table, (WITH, RBFNN), (WITHOUT, RBFNN))
    yield _claim(f"{title}: the RBFNN beats a softmax head", table, (WITH, RBFNN), (WITH, SOFTMAX))
    yield _claim(f"{title}: so does the dense one (not the paper's)", table, (WITH, DENSE), (WITH, SOFTMAX))


def _claim(text: str, table: Table, measured: tuple[str, str], control: tuple[str, str]) -> Claim:
    ours, theirs = (table.rows[row][column] for row, column in (measured, control))
    return Claim(text, spread(ours), spread(theirs), beats(ours, theirs))


def _phantoms() -> list[mri.Heart]:
    hearts, kinds = [], list(synthetic_hearts.HEARTS)
    for number in range(3 * len(kinds)):
        label = number % len(kinds)
        images, masks = synthetic_hearts.phantom(kinds[label], number)
        cine = Cine(
            images[:, ::3].astype("float32"), (synthetic_hearts.PIXEL_MM,) * 2, 3 * synthetic_hearts.SLICE_MM
        )
        hearts.append(mri.Heart(Example(Path(), label, str(number), "", "synthetic"), cine, masks[:, ::3]))
    return hearts


def _drawn_pages(folder: Path) -> list[Example]:
    pages, names = [], ECG_FINDINGS.names
    for number in range(2 * len(names)):
        label, file = number % len(names), folder / f"page-{number}.bmp"
        file.write_bytes(synthetic_hearts.encoded(synthetic_hearts.printout(names[label], number), ".bmp"))
        pages.append(Example(file, label, str(number), "", "synthetic"))
    return pages
