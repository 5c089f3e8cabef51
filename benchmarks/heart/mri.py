"""The cardiac MRI figures in docs/heart.md: python benchmarks/heart/mri.py DATA BUNDLE"""

import sys
import tarfile
import tempfile
from pathlib import Path

import cv2
import numpy as np

from cloud_trainer.data.labels import read_labels
from cloud_trainer.data.slices import read_masks
from cloud_trainer.metrics import dice
from cloud_trainer.training.evaluate import fair_test
from edge_agent import Screener
from edge_agent.scans import find_scans
from edge_agent.scans.dicom import open_dataset
from edge_agent.scans.series import Series
from edge_agent.tasks.cardiac_mri.outline import find_outline
from edge_agent.tasks.cardiac_mri.window import LV, MYOCARDIUM, PARTS, RV

data, screener = Path(sys.argv[1]), Screener(sys.argv[2])
classes = screener.task.classes


def outlined(scan):
    heart = screener.task.prepare(scan.read_bytes())
    found = find_outline(heart.cine, heart.preparation, screener.model.feature_map)
    return heart.cine, found.phases, found.on(heart.cine)


def fraction(masks, part):
    return 100 * (1 - (masks[1] == part).sum() / (masks[0] == part).sum())


overlaps, errors, right = [], [], []
for example in fair_test(screener.bundle, read_labels([data / "acdc" / "labels.csv"], classes)):
    cine, _, masks = outlined(example.file)
    truth = read_masks(example.masks, cine)
    overlaps.append([dice(*pair, list(PARTS.values())) for pair in zip(masks, truth, strict=True)])
    results = [screener.screen(scan) for scan in (Series(example.file.sources, paired=True), example.file)]
    right.append([result.label == classes.names[example.label] for result in results])
    if measured := results[0].measurements:
        errors.append([measured[f"{n}_ef_percent"] - fraction(truth, p) for n, p in (("lv", LV), ("rv", RV))])
    print(example.patient, classes.names[example.label], *(r.label or r.reason for r in results))
print(f"Dice of {list(PARTS)}: {np.mean(overlaps, (0, 1))}; by phase {np.mean(overlaps, 0).tolist()}")
print(f"Ejection fraction, LV and RV: off by {np.abs(errors).mean(axis=0)} points in {len(errors)} patients")
print(f"Right of {len(right)}, without and with height and weight: {np.sum(right, axis=0)}")

with (
    tempfile.TemporaryDirectory() as folder,
    tarfile.open(data / "sunnybrook" / "SCD0000301.tar.xz") as archive,
):
    archive.extractall(folder, filter="data")
    (scan,) = screener.scans(find_scans([Path(folder, "dicom")]))
    result, (cine, phases, masks) = screener.screen(scan), outlined(scan)
    images = {
        int(d.InstanceNumber): d.pixel_array for d in (open_dataset(f.read_bytes()) for f in scan.sources)
    }
    truth, drawn = np.zeros(cine.frames.shape, np.uint8), set()
    for kind, part in (("o", MYOCARDIUM), ("i", LV)):
        for file in Path(folder).glob(f"contours/{kind}-contours/*"):
            ((phase, depth),) = np.argwhere(
                (cine.frames == images[int(file.name.split("-")[2])]).all(axis=(2, 3))
            )
            # Drawn eight times finer, since filling a polygon adds half a pixel all round.
            fine = np.zeros(8 * np.array(truth.shape[2:]), np.uint8)
            cv2.fillPoly(fine, [(8 * np.loadtxt(file)).astype(np.int32)], 1)
            truth[phase, depth][fine[4::8, 4::8] > 0] = part
            drawn.add(int(phase))
truth = truth[sorted(drawn, key=lambda phase: -(truth[phase] == LV).sum())]
volumes = (truth == LV).sum(axis=(1, 2, 3)) * np.prod(cine.spacing) * cine.slice_mm / 1000
print(f"Sunnybrook: {result.label or result.reason}, {result.measurements}; phases {phases}, drawn {drawn}")
print(f"Expert's volumes {volumes}, ejection fraction {fraction(truth, LV):.1f}")
print(
    f"LV and muscle at ED {dice(masks[0], truth[0], [LV, MYOCARDIUM])}, ES {dice(masks[1], truth[1], [LV])}"
)
