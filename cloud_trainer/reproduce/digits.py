"""ISCNN and ISNN on MNIST and EMNIST: trained on clean characters, tested on noisy ones."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

from cloud_trainer.data.characters import SIDE, Characters, read_emnist, read_mnist
from cloud_trainer.networks.iscnn import DESIGNS, digit_network, isnn
from cloud_trainer.reproduce.classifier import fit
from cloud_trainer.reproduce.noise import NOISES, add_noise
from cloud_trainer.reproduce.report import Claim, Report, Trial, reaches, spread
from cloud_trainer.reproduce.robustness import CLEAN, SSIM, Scores
from cloud_trainer.training.recipe import NetworkRecipe
from edge_agent.runtime.onnx import Floats

_DECIBELS = (15, 10, 6.4)
_SHOWN = 30_000  # the fewest characters that a network is shown, in whole epochs
_DENSE = {"dense": None, "isnn": torch.sigmoid}
_BEST = "iscnn-3-window"  # chosen on MNIST's last 5,000 training digits


def _condition(kind: str, decibels: float = _DECIBELS[-1]) -> str:
    return f"{kind}, {decibels} dB"


_GAUSSIAN = _condition("Gaussian")
_WORST = [_condition(kind) for kind in NOISES]


def run(trial: Trial) -> Report:
    seeds, sets = trial.seeded(full=3, quick=1), _read(trial)
    method, tables, plots = [], [], {}
    claims: list[Claim] = []
    for title, (train, test) in sets.items():
        epochs = 1 if trial.quick else math.ceil(_SHOWN / len(train))
        scores = _compare(train, test, epochs, seeds)
        method.append(
            f"{title}: {epochs} × {len(train):,} clean characters to train on, {len(test):,} to test on."
        )
        tables += [
            scores.across(f"{title}: accuracy", "accuracy", [CLEAN, *_WORST], ".1%"),
            scores.across(
                f"{title}: accuracy under milder noise",
                "accuracy",
                [_condition(kind, level) for kind in NOISES for level in _DECIBELS[:-1]],
                ".1%",
            ),
            *(scores.under(f"{title}: {condition}", condition) for condition in _WORST),
        ]
        claims += _claims(title, scores)
        panels = {
            k: {CLEAN: CLEAN} | {str(level): _condition(k, level) for level in _DECIBELS} for k in NOISES
        }
        name = title.split()[0].lower()
        plots[f"{name}-accuracy"] = scores.curves("accuracy", panels, "PSNR, dB")
        plots[f"{name}-confusion"] = scores.confusion(
            ["cnn", "cnn-average", "iscnn-3", _BEST], [CLEAN, _GAUSSIAN]
        )
    method.append(
        f"Seeds: {len(seeds)}. Within a seed, networks of one shape start alike, learn alike and meet the "
        "same noise. Precision, recall, F1 and AUC are means over the classes."
    )
    return Report(" ".join(method), tables, claims, plots)


def _read(trial: Trial) -> dict[str, tuple[Characters, Characters]]:
    if trial.quick:
        small = load_digits()
        images = [cv2.resize(image * 255 / 16, (SIDE, SIDE)) for image in small.images[:320]]
        return {"UCI digits": Characters(np.array(images, np.uint8), small.target[:320]).split()}
    mnist = trial.find("mnist", source="https://ossci-datasets.s3.amazonaws.com/mnist/ (four IDX files)")
    emnist = trial.find(
        *(f"emnist/{name}" for name in ("gzip.zip", "gzip", "balanced-subset.npz")),
        source="https://biometrics.nist.gov/cs_links/EMNIST/gzip.zip",
    )
    return {"MNIST": read_mnist(mnist), "EMNIST": read_emnist(emnist)}


def _pixels(characters: Characters) -> Floats:
    return np.divide(characters.images[:, None], 255, dtype=np.float32, order="C")


def _network(name: str, classes: int) -> nn.Sequential:
    if name in _DENSE:
        return isnn([SIDE * SIDE, 128, classes], _DENSE[name])
    return digit_network(DESIGNS[name], classes)


def _compare(train: Characters, test: Characters, epochs: int, seeds: range) -> Scores:
    classes = int(max(train.labels.max(), test.labels.max())) + 1
    scores, images, clean = Scores(test.labels.astype(np.intp), classes), _pixels(train), _pixels(test)
    for seed in seeds:
        recipe = NetworkRecipe(task="digits", epochs=epochs, batch_size=64, learning_rate=3e-3, seed=seed)
        copies = {CLEAN: clean} | {
            _condition(kind, level): add_noise(clean, kind, level, seed)
            for kind in NOISES
            for level in _DECIBELS
        }
        for name in (*DESIGNS, *_DENSE):
            torch.manual_seed(seed)
            network = _network(name, classes)
            fit(network, images, train.labels.astype(np.intp), recipe)
            for condition, copy in copies.items():
                if condition in (CLEAN, *_WORST):
                    scores.add(name, network, condition, clean, copy)
                else:
                    scores.add_accuracy(name, network, condition, copy)
    return scores


def _claims(title: str, scores: Scores) -> Iterator[Claim]:
    def level(claim: str, name: str, control: str, claimed: float) -> Claim:
        ours, theirs = (scores.runs[each, _GAUSSIAN, "accuracy"] for each in (name, control))
        return Claim(
            f"{title}, {_GAUSSIAN}: {claim}",
            f"{name}: {spread(ours, '.1%')}",
            f"{control}: {spread(theirs, '.1%')}",
            reaches(ours, claimed),
        )

    if title == "MNIST":
        yield level("ISCNN-III reaches 96.4%, and the CNN 65%", "iscnn-3", "cnn", 0.964)
        yield level("so does the best ISCNN", _BEST, "cnn-average", 0.964)
        yield level("the best ISCNN reaches 90% (not the paper's)", _BEST, "cnn-average", 0.9)
        yield level("ISNN reaches 56.2%, and the dense net 36.8%", "isnn", "dense", 0.5617)
    rival = max(("iscnn-1", "iscnn-2"), key=lambda name: sum(scores.runs[name, _GAUSSIAN, "accuracy"]))
    for claim, name, control in (
        ("ISCNN-III beats the CNN", "iscnn-3", "cnn"),
        ("ISCNN-III is the best of the three", "iscnn-3", rival),
        ("Infor-Pool beats average pooling", "iscnn-1", "cnn-average"),
        ("ISNN beats the dense net", "isnn", "dense"),
        ("the best ISCNN beats average pooling", _BEST, "cnn-average"),
        ("the best ISCNN beats a blur (not the paper's)", _BEST, "cnn-average-blur"),
    ):
        yield scores.contest(f"{title}, {_GAUSSIAN}: {claim}", name, control, _GAUSSIAN)
    yield scores.contest(
        f"{title}, {_GAUSSIAN}: ISCNN-III has the higher {SSIM}", "iscnn-3", "cnn", _GAUSSIAN, SSIM
    )
    salt = _condition("salt and pepper")
    yield scores.contest(f"{title}, {salt}: a local Gaussian helps", "iscnn-3-gaussian", "cnn-average", salt)
