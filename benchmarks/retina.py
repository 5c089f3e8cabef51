"""What a retina bundle's figures do not show.

python -m benchmarks.retina heatmaps BUNDLE LESIONS.csv
python -m benchmarks.retina steadiness BUNDLE LABELS.csv
python -m benchmarks.retina precision BUNDLE LABELS.csv
python -m benchmarks.retina quality BUNDLE DEEPDRID.csv
python -m benchmarks.retina gate BUNDLE
"""

import csv
from pathlib import Path

import cv2
import numpy as np
import skimage.data
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from cloud_trainer.data.labels import read_labels
from cloud_trainer.data.lesions import lesion_files, read_lesions
from cloud_trainer.training.evaluate import Screened, fair_test
from cloud_trainer.training.quantise import cost_of
from edge_agent import Screener
from edge_agent.bundle import Bundle
from edge_agent.decision import RETINOPATHY

app = typer.Typer()


def encoded(photo, kind=".png", *options):
    return cv2.imencode(kind, photo, options)[1].tobytes()


CHANGES = {
    "black border": lambda photo: encoded(np.pad(photo, [(60, 90), (300, 200), (0, 0)])),
    "white frame": lambda photo: encoded(np.pad(photo, [(40, 40), (40, 40), (0, 0)], constant_values=255)),
    "three times larger": lambda photo: encoded(
        cv2.resize(photo, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    ),
    "burnt-in text": lambda photo: encoded(
        cv2.putText(photo.copy(), "OD 45", (4, 24), 0, 0.8, (255,) * 3, 2)
    ),
    "JPEG quality 60": lambda photo: encoded(photo, ".jpg", cv2.IMWRITE_JPEG_QUALITY, 60),
    "mirrored": lambda photo: encoded(photo[:, ::-1]),
}


@app.command()
def heatmaps(bundle: str, table: Path):
    """How often the hottest cell holds an outlined lesion, beside a cell of the field picked at random."""
    screener, hits, chances = Screener(bundle), [], []
    for photo, mask in lesion_files(table).items():
        prepared = screener.task.prepare(photo.read_bytes())
        heat = screener.model.evidence(prepared.tensor)
        outlined = read_lesions(photo, mask, len(prepared.picture)).bits > 0
        lesions, field = (
            cv2.resize(np.float32(x), heat.shape, interpolation=cv2.INTER_AREA) > 0
            for x in (outlined, prepared.picture.any(axis=2))
        )
        hits.append(lesions.flat[heat.argmax()])
        chances.append(lesions[field].mean())
    print(
        f"{len(hits)} photos: the hottest cell hits in {np.mean(hits):.0%}, chance in {np.mean(chances):.0%}"
    )


@app.command()
def steadiness(bundle: str, labels: list[Path]):
    """On one photo of each test patient, how many referrals each change leaves as they were."""
    screener = Screener(bundle)
    examples = {e.patient: e for e in fair_test(screener.bundle, read_labels(labels, RETINOPATHY))}.values()
    plain = list(screener.screen_all(example.file for example in examples))
    for name, change in CHANGES.items():
        changed = screener.screen_all(change(cv2.imread(example.file)) for example in examples)
        pairs = list(zip(plain, changed, strict=True))
        same = sum(a.referable == b.referable for a, b in pairs)
        moved = np.mean(
            [abs(a.referable_score - b.referable_score) for a, b in pairs if a.features and b.features]
        )
        print(f"{name}: {same} of {len(pairs)} the same; the score moves {moved:.3f} on average")


@app.command()
def precision(bundle: str, labels: list[Path]):
    """What INT8 loses beside FP32, on each table's test patients."""
    opened = Bundle.open(bundle)
    for table in labels:
        examples = fair_test(opened, read_labels([table], RETINOPATHY))
        fast, exact = (Screened.by(opened, examples, runtime) for runtime in ("onnx", "onnx-fp32"))
        lost = ", ".join(f"{name} {cost:.4f}" for name, cost in cost_of(fast.answers, exact.answers).items())
        print(f"{table}, {len(examples)} photos: {fast.screener.model.runtime} loses {lost}")


@app.command()
def quality(bundle: str, table: Path):
    """Whether the features can tell DeepDRiD's "poor" photos, and what refusing those would do."""
    with table.open() as file:
        marked = {Path(row["file"]).name: row["quality"] == "poor" for row in csv.DictReader(file)}
    screened = Screened.by(Bundle.open(bundle), read_labels([table], RETINOPATHY))
    answers, features = screened.answers, screened.samples.features
    graded = [example for example, ok in zip(screened.examples, answers.graded, strict=True) if ok]
    poor, test = np.array([(marked[example.file.name], example.split == "test") for example in graded]).T
    doubt = LogisticRegression(C=0.01).fit(features[~test], poor[~test]).decision_function(features[test])
    wrong = (answers.referred != answers.referable)[answers.graded][test]
    worst = doubt > np.quantile(doubt, 0.9)
    print(
        f"AUC for poor: {roc_auc_score(poor[test], doubt):.3f}. Wrong referrals: {wrong[worst].sum()} of the "
        f"{worst.sum()} poorest, and {wrong[~worst].sum()} of the other {(~worst).sum()}"
    )


def disguised():
    """Crops of scikit-image's samples, in a round aperture and tinted like a retina."""
    rng, aperture = (
        np.random.default_rng(0),
        cv2.circle(np.zeros((512, 512, 3)), (256, 256), 250, (1,) * 3, -1),
    )
    for name in (
        "astronaut",
        "brick",
        "camera",
        "chelsea",
        "coffee",
        "coins",
        "gravel",
        "moon",
        "page",
        "rocket",
    ):
        picture = np.atleast_3d(getattr(skimage.data, name)())
        for _ in range(9):
            side = int(min(picture.shape[:2]) * rng.uniform(0.5, 1))
            top, left = (rng.integers(length - side + 1) for length in picture.shape[:2])
            crop = np.atleast_3d(cv2.resize(picture[top : top + side, left : left + side], (512, 512)))
            yield encoded(((0.4 * crop + 110) * (1, 0.55, 0.3) * aperture).astype(np.uint8)[..., ::-1])


@app.command()
def gate(bundle: str):
    """How many pictures of other things are refused."""
    refused = [result.status == "ungradable" for result in Screener(bundle).screen_all(disguised())]
    print(f"{sum(refused)} of {len(refused)} refused")


if __name__ == "__main__":
    app()
