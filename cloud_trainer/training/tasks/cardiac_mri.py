"""Cardiac MRI: train the segmenter on outlined slices, then measure each heart as a device would."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
import torch
from pydantic import Field, model_validator

from cloud_trainer.data.labels import Example, require_none
from cloud_trainer.data.slices import Slices, read_masks
from cloud_trainer.data.splits import require_both_sides
from cloud_trainer.metrics import Array, dice
from cloud_trainer.networks.fc_densenet import FCDenseNet, Segmenter
from cloud_trainer.progress import track
from cloud_trainer.training.descent import best_device, descend
from cloud_trainer.training.recipe import Blocks, NetworkRecipe
from cloud_trainer.training.segmentation import SegmentationLearner
from cloud_trainer.training.start import fill
from cloud_trainer.training.tasks.run import Learnt, Run, open_all
from edge_agent.errors import DiascreenError, Ungradable
from edge_agent.runtime.onnx import Floats
from edge_agent.scans.nifti import Cine
from edge_agent.tasks.cardiac_mri import CardiacMri
from edge_agent.tasks.cardiac_mri.gate import Limits
from edge_agent.tasks.cardiac_mri.measures import body_area, describe, measure
from edge_agent.tasks.cardiac_mri.outline import Outline, find_outline
from edge_agent.tasks.cardiac_mri.window import PARTS, Masks, Preparation, View, centred
from edge_agent.tasks.scale import Scale

log = logging.getLogger(__name__)

PATIENT_WEIGHT = 10  # against the head's ridge


class MriRecipe(NetworkRecipe, View):
    task: str = "cardiac-mri"
    backbone: Literal["fc-densenet"] = "fc-densenet"
    blocks: Blocks | None = Field(default=None, min_length=2, max_length=5)
    head: str = "dense-rbf"
    epochs: int = Field(default=29, ge=0)
    batch_size: int = Field(default=6, ge=2)
    learning_rate: float = Field(default=3e-3, gt=0)
    dropout: float = Field(default=0, ge=0, lt=1)

    @property
    def layers(self) -> list[int]:
        return self.blocks or [2, 3, 4, 5]

    @model_validator(mode="after")
    def _has_a_segmenter(self) -> "MriRecipe":
        if not self.epochs and self.weights in (None, "none"):
            raise ValueError("with 0 epochs, weights must give a trained segmenter")
        return self


def learn(run: Run, recipe: MriRecipe) -> Learnt:
    view = View(**recipe.model_dump(include=set(View.model_fields)))
    given, task = run.split.fit + run.split.tuning, CardiacMri({}, {})
    cines = open_all(given, lambda scan: task.prepare(scan).cine)
    open_all(run.split.test, lambda scan: bool(task.prepare(scan)))
    drawn = _expert_masks(given, cines)
    torch.manual_seed(recipe.seed)
    network = FCDenseNet(1 + view.otsu, 1 + len(PARTS), recipe.layers, recipe.dropout)
    fill(network, recipe.weights)
    if recipe.epochs:
        taught = [n for n in drawn if n < len(run.split.fit)]
        if not taught:
            raise DiascreenError("The segmenter learns from masks. Add the columns ed_mask and es_mask.")
        slices = Slices([(cines[n], drawn[n]) for n in taught], view)
        checkpoint = run.checkpoint(
            recipe, [given[n] for n in taught], [m for n in taught for m in given[n].masks]
        )
        descend(SegmentationLearner(network), slices.lesson, len(slices), recipe, checkpoint)
    segmenter = Segmenter(network).eval().to(best_device())

    @torch.no_grad()
    def segment(image: Floats) -> Floats:
        chances: Floats = segmenter(torch.from_numpy(image)[None].to(best_device()))[1][0].cpu().numpy()
        return chances

    rows: list[tuple[Example, Array, float]] = []
    own, overlaps, inputs = [], [], []
    for n, cine in track(cines.items(), "Measuring", len(cines)):
        with suppress(Ungradable):
            found = find_outline(cine, view, segment)
            variants = list(_descriptions(cine, found, drawn.get(n)))
            own.append(len(rows))
            rows += [(given[n], values, 1 / len(variants)) for values in variants]
            inputs = [centred(np.stack([image] * (1 + view.otsu))) for image in found.images[0, :4]]
            if n in drawn and n >= len(run.split.fit):
                overlaps.append(
                    [dice(*pair, list(PARTS.values())) for pair in zip(found.on(cine), drawn[n], strict=True)]
                )
    if len(own) < len(cines) / 2:
        raise DiascreenError("The segmenter finds no heart in most scans. Train it for more epochs.")
    examples, values, weights = zip(*rows, strict=True)
    require_both_sides(examples, run.classes, "training")
    scale = Scale.of(np.array(values))
    samples = run.samples(examples, scale(np.array(values)), PATIENT_WEIGHT * np.array(weights))
    validation = (
        dict(zip(PARTS, np.mean(overlaps, axis=(0, 1)).round(3).tolist(), strict=True)) if overlaps else {}
    )
    log.info("Dice on the validation patients: %s", validation or "none has masks")
    return Learnt(
        Preparation(**view.model_dump(), scale=scale).model_dump(),
        samples,
        run.samples([examples[row] for row in own], samples.features[own]),
        check=Limits().model_dump(),
        backbone=segmenter,
        inputs=inputs,
        notes={"validation_dice": validation},
    )


def _expert_masks(examples: Sequence[Example], cines: dict[int, Cine]) -> dict[int, Masks]:
    drawn, faults = {}, []
    for n, cine in cines.items():
        try:
            if examples[n].masks:
                drawn[n] = read_masks(examples[n].masks, cine)
        except DiascreenError as fault:
            faults.append(f"{examples[n].masks[0]} or its pair: {fault}")
    require_none(faults)
    return drawn


def _descriptions(cine: Cine, found: Outline, drawn: Masks | None) -> Iterator[Array]:
    """The heart as a device describes it; then from the expert's masks, and with its body's size unknown."""
    sources = [found.masks]
    if drawn is not None:
        shares = np.eye(1 + len(PARTS), dtype=np.float32)[drawn]
        sources.append(
            np.array([[found.window.cut(s, cine.spacing) for s in p] for p in shares]).argmax(axis=-1)
        )
    for body in dict.fromkeys([body_area(cine.height_cm, cine.weight_kg), None]):
        for masks in sources:
            yield describe(measure(masks, found.window.pixel_mm, cine.slice_mm, body))
