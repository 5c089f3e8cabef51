"""Cardiac MRI: a briefly trained segmenter, with and without CHE and Otsu, and heads on its measurements."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.model_selection import StratifiedGroupKFold
from torch import nn

from cloud_trainer.data.labels import Example
from cloud_trainer.data.slices import Slices, read_masks
from cloud_trainer.heads import Samples
from cloud_trainer.metrics import Array, dice
from cloud_trainer.networks.fc_densenet import FCDenseNet
from cloud_trainer.reproduce.classifier import apply, teach
from cloud_trainer.reproduce.heart_images.heads import HEADS, WITH, WITHOUT, decisions
from cloud_trainer.reproduce.report import Runs
from cloud_trainer.training.segmentation import SegmentationLearner
from cloud_trainer.training.tasks.cardiac_mri import PATIENT_WEIGHT, MriRecipe
from cloud_trainer.training.tasks.run import open_all
from edge_agent.decision import CARDIAC_DIAGNOSES
from edge_agent.errors import DiascreenError, Ungradable
from edge_agent.scans.nifti import Cine
from edge_agent.scans.series import read_cine
from edge_agent.tasks.cardiac_mri.measures import body_area, describe, measure
from edge_agent.tasks.cardiac_mri.outline import Outline
from edge_agent.tasks.cardiac_mri.window import PARTS, Masks, View, Window, centred, tones
from edge_agent.tasks.scale import Scale

log = logging.getLogger(__name__)

EXPERTS = "the experts' masks"
DICE = "Dice"

_THIRDS = 3


@dataclass(frozen=True)
class Heart:
    example: Example
    cine: Cine
    drawn: Masks


def read_hearts(examples: Sequence[Example]) -> list[Heart]:
    if not all(example.masks for example in examples):
        raise DiascreenError("Every heart needs its masks. Add the columns ed_mask and es_mask.")
    cines = open_all(examples, read_cine)
    return [Heart(examples[n], cine, read_masks(examples[n].masks, cine)) for n, cine in cines.items()]


def compare(hearts: Sequence[Heart], recipe: MriRecipe, seeds: range) -> Mapping[str, Mapping[str, Runs]]:
    """Accuracy by preparation and head, and Dice. Each seed leaves a third of the patients out."""
    rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    labels, patients = zip(*((heart.example.label, heart.example.patient) for heart in hearts), strict=True)
    if min(np.unique(labels, return_counts=True)[1]) < _THIRDS or len(set(labels)) < 2:
        raise DiascreenError(f"The hearts must be of two diagnoses or more, with at least {_THIRDS} of each.")
    for seed in seeds:
        split = next(
            StratifiedGroupKFold(_THIRDS, shuffle=True, random_state=seed).split(labels, labels, patients)
        )
        fit, test = ([hearts[n] for n in part] for part in split)
        for way in (WITH, WITHOUT, EXPERTS):
            taught, tested = ([(heart, heart.drawn) for heart in part] for part in (fit, test))
            if way != EXPERTS:
                own = recipe.model_copy(update={"seed": seed, "equalise": way == WITH, "otsu": way == WITH})
                network = _segmenter(fit, own)
                taught += [(heart, _outlined(network, heart, own)) for heart in fit]
                tested = [(heart, _outlined(network, heart, own)) for heart in test]
                overlaps = [
                    dice(found, drawn, list(PARTS.values()))
                    for heart, masks in tested
                    for found, drawn in zip(masks, heart.drawn, strict=True)
                ]
                rows[way][DICE].append(float(np.mean(overlaps)))
                log.info("Seed %d, %s: Dice %.3f", seed, way, np.mean(overlaps))
            for name, accuracy in _accuracies(taught, tested, seed).items():
                rows[way][name].append(accuracy)
    return rows


def _segmenter(hearts: Sequence[Heart], recipe: MriRecipe) -> nn.Module:
    torch.manual_seed(recipe.seed)
    network = FCDenseNet(1 + recipe.otsu, 1 + len(PARTS), recipe.layers, recipe.dropout)
    slices = Slices([(heart.cine, heart.drawn) for heart in hearts], recipe)
    teach(SegmentationLearner(network), slices.lesson, len(slices), recipe)
    return network


def _outlined(network: nn.Module, heart: Heart, view: View) -> Masks:
    """The expert's masks place the window, so that finding the heart is no part of the comparison."""
    spacing = heart.cine.spacing
    window = Window.around(heart.drawn[0], spacing, view.size, view.pixel_mm)
    images = np.array(
        [
            [[window.cut(s, spacing) for s in c] for c in tones(f, spacing, window, view)]
            for f in heart.cine.frames
        ]
    ).swapaxes(1, 2)
    scores = torch.from_numpy(np.array([apply(network, centred(phase)) for phase in images]))
    chances = scores.softmax(dim=2).permute(0, 1, 3, 4, 2).contiguous().numpy()
    return Outline(window, (0, 1), images[:, :, 0], chances, chances.argmax(axis=-1)).on(heart.cine)


def _described(outlined: Sequence[tuple[Heart, Masks]]) -> list[tuple[Example, Array]]:
    """Those whose masks can be measured."""
    described = []
    for heart, masks in outlined:
        cine = heart.cine
        with suppress(Ungradable):
            body, pixel_mm = body_area(cine.height_cm, cine.weight_kg), float(np.sqrt(np.prod(cine.spacing)))
            described.append((heart.example, describe(measure(masks, pixel_mm, cine.slice_mm, body))))
    return described


def _accuracies(
    taught: Sequence[tuple[Heart, Masks]], tested: Sequence[tuple[Heart, Masks]], seed: int
) -> dict[str, float]:
    """A heart that cannot be measured counts as wrong."""
    if not (measured := _described(tested)):
        return dict.fromkeys(HEADS, 0.0)
    examples, values = zip(*_described(taught), strict=True)
    scale, patients = Scale.of(np.array(values)), np.array([example.patient for example in examples])
    fitting = Samples(
        CARDIAC_DIAGNOSES,
        scale(np.array(values)).astype(np.float64),
        np.array([example.label for example in examples]),
        patients,
        PATIENT_WEIGHT / (patients == patients[:, None]).sum(axis=1),
    )
    features = scale(np.array([values for _, values in measured])).astype(np.float64)
    truth = [example.label for example, _ in measured]
    return {
        name: (said == truth).sum() / len(tested) for name, said in decisions(fitting, features, seed).items()
    }
