"""ISCNN on fundus photos: trained on them as they are, tested on noisy, dim and blurred copies."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from cloud_trainer.data.labels import Example
from cloud_trainer.data.splits import hold_out, require_both_sides
from cloud_trainer.metrics import Labels
from cloud_trainer.networks.backbone import pool
from cloud_trainer.networks.iscnn import DESIGNS, ISCNN
from cloud_trainer.reproduce.classifier import fit
from cloud_trainer.reproduce.fundus import graded_photos
from cloud_trainer.reproduce.noise import add_noise
from cloud_trainer.reproduce.report import Claim, Report, Trial, beats, spread
from cloud_trainer.reproduce.robustness import CLEAN, MEASURES, SSIM, Scores
from cloud_trainer.training.recipe import Recipe
from cloud_trainer.training.tasks.run import open_all
from edge_agent.decision import RETINOPATHY
from edge_agent.runtime.onnx import Floats
from edge_agent.tasks.retina.field import FieldOfView, normalise, read_field

Spoiler = Callable[[Floats, int], Floats]
"""From photos, from 0 to 1, and a seed."""

_NETWORKS = ("cnn", "cnn-average", "iscnn-1", "iscnn-2", "iscnn-3")
_FULL = Recipe(size=96, blocks=[1, 1, 1, 1], epochs=6, batch_size=16, learning_rate=2e-3)
_QUICK = Recipe(size=64, blocks=[1, 1], epochs=1, batch_size=16, learning_rate=2e-3)


def _noisy(kind: str, decibels: float) -> Spoiler:
    return lambda photos, seed: add_noise(photos, kind, decibels, seed)


def _dim(share: float) -> Spoiler:
    return lambda photos, _: share * photos


def _blurred(pixels: float) -> Spoiler:
    return lambda photos, _: np.array([cv2.GaussianBlur(photo, (0, 0), pixels) for photo in photos])


# A photo's file cannot hold unclipped noise. The worst level of each kind comes last.
_SPOILERS: dict[str, dict[str, Spoiler]] = {
    "Gaussian": {f"{level} dB": _noisy("clipped Gaussian", level) for level in (30, 20)},
    "salt and pepper": {f"{level} dB": _noisy("salt and pepper", level) for level in (30, 20)},
    "dim": {f"1/{times}": _dim(1 / times) for times in (4, 10)},
    "blurred": {f"σ {pixels}": _blurred(pixels) for pixels in (1, 2)},
}


class _Pooled(nn.Module):
    def forward(self, cells: Tensor) -> Tensor:
        return pool(cells.float())


def run(trial: Trial) -> Report:
    recipe, seeds = _QUICK if trial.quick else _FULL, trial.seeded(full=3, quick=1)
    with tempfile.TemporaryDirectory() as scratch:
        parts = hold_out(graded_photos(trial, Path(scratch)), "test", 0.25, 0, ())
        (test, truth), (train, labels) = (_read(part, recipe.size) for part in parts)
    images, clean, scores = _prepared(train, recipe), _prepared(test, recipe), Scores(truth, 2)
    for seed in seeds:
        copies = {CLEAN: clean} | {
            f"{kind}, {level}": _prepared(test, recipe, spoil, seed)
            for kind, levels in _SPOILERS.items()
            for level, spoil in levels.items()
        }
        for name in _NETWORKS:
            torch.manual_seed(seed)
            trunk = ISCNN(recipe.layers, DESIGNS[name])
            network = nn.Sequential(*trunk, _Pooled(), nn.Linear(2 * trunk.channels, 2))
            fit(network, images, labels, recipe.model_copy(update={"seed": seed}), _turned)
            for condition, copy in copies.items():
                scores.add(name, network, condition, clean, copy)
    method = (
        f"Referable retinopathy at {recipe.size} pixels: {recipe.epochs} × {len(train):,} photos to train "
        f"on, from random weights and only turned and mirrored; {len(test):,} of other patients to test on. "
        f"Each is spoilt at that size, then prepared as a device prepares it. Seeds: {len(seeds)}. "
        "Precision, recall and F1 are means over the two classes, at a threshold of a half."
    )
    return _report(method, scores)


def _read(examples: Sequence[Example], size: int) -> tuple[list[FieldOfView], Labels]:
    fields = open_all(examples, partial(read_field, size=size))
    require_both_sides([examples[n] for n in fields], RETINOPATHY, "training and for testing")
    return list(fields.values()), RETINOPATHY.referable[[examples[n].label for n in fields]].astype(np.intp)


def _prepared(
    fields: Sequence[FieldOfView], recipe: Recipe, spoil: Spoiler | None = None, seed: int = 0
) -> Floats:
    photos = np.array([field.pixels for field in fields])
    if spoil:
        photos = (255 * spoil(np.divide(photos, 255, dtype=np.float32), seed)).round().astype(np.uint8)
    preparation = recipe.preparation
    return np.array([normalise(p, field.mask, preparation) for p, field in zip(photos, fields, strict=True)])


def _turned(images: Floats, rng: Generator) -> Floats:
    return np.rot90(images[..., :: rng.choice([-1, 1])], int(rng.integers(4)), (2, 3))


def _report(method: str, scores: Scores) -> Report:
    panels = {
        kind: {CLEAN: CLEAN} | {level: f"{kind}, {level}" for level in levels}
        for kind, levels in _SPOILERS.items()
    }
    worst = [list(ticks.values())[-1] for ticks in panels.values()]
    spoilt = [condition for ticks in panels.values() for condition in list(ticks.values())[1:]]

    def mean_auc(name: str) -> list[float]:
        return list(np.mean([scores.runs[name, condition, "AUC"] for condition in spoilt], axis=0))

    claims = [
        Claim(
            f"Mean AUC on spoilt photos: {claim}",
            f"{name}: {spread(mean_auc(name))}",
            f"{control}: {spread(mean_auc(control))}",
            beats(mean_auc(name), mean_auc(control)),
        )
        for claim, name, control in (
            ("ISCNN-III beats the plain backbone", "iscnn-3", "cnn"),
            ("ISCNN-III beats average pooling", "iscnn-3", "cnn-average"),
            ("Infor-Pool beats average pooling", "iscnn-1", "cnn-average"),
        )
    ]
    claims.append(
        scores.contest(f"{worst[0]}: ISCNN-III has the higher {SSIM}", "iscnn-3", "cnn", worst[0], SSIM)
    )
    tables = [scores.across(m[0].upper() + m[1:], m, [CLEAN, *spoilt]) for m in MEASURES]
    plots = {
        "auc": scores.curves("AUC", panels, "how badly spoilt"),
        "confusion": scores.confusion(["cnn", "cnn-average", "iscnn-3"], [CLEAN, worst[0]]),
    }
    return Report(method, tables, claims, plots)
