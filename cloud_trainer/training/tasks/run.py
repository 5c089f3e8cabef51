"""What a task's training is given, and what it gives back."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from torch import nn

from cloud_trainer.data.labels import Example, require_none
from cloud_trainer.data.splits import Split, mark
from cloud_trainer.heads import Samples
from cloud_trainer.progress import track
from cloud_trainer.training.checkpoint import Checkpoint
from cloud_trainer.training.recipe import HeadRecipe
from edge_agent.bundle import digest
from edge_agent.decision import Classes
from edge_agent.errors import Rejected, Ungradable
from edge_agent.runtime.onnx import Floats
from edge_agent.scans.scan import Scan

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    classes: Classes
    split: Split
    checkpoint_file: Path
    lesions: Mapping[Path, Path]

    def checkpoint(
        self, recipe: HeadRecipe, examples: Iterable[Example], masks: Iterable[Path] = ()
    ) -> Checkpoint:
        run = ascii([recipe, [(mark(e.file), e.label) for e in examples], sorted(map(mark, masks))])
        return Checkpoint(self.checkpoint_file, digest(run.encode()))

    def samples(self, examples: Sequence[Example], features: ArrayLike, weights: ArrayLike = 1.0) -> Samples:
        labels, patients = np.array([e.label for e in examples]), np.array([e.patient for e in examples])
        weights = np.full(len(examples), weights, np.float64)
        return Samples(self.classes, np.asarray(features, np.float64), labels, patients, weights)


@dataclass(frozen=True)
class Learnt:
    preparation: dict[str, Any]
    fitting: Samples
    """Fits the head."""
    checking: Samples
    """Tunes it. A patient who is in both is judged by a head that was fitted without them."""
    check: dict[str, Any] = field(default_factory=dict)
    backbone: nn.Module | None = None
    """It gives `features` and `feature_map`."""
    integers: bytes | None = None
    """The same backbone as an INT8 graph."""
    inputs: Sequence[Floats] = ()
    """A few of the backbone's, on which its export must agree with it."""
    seen: Collection[bytes] = ()
    """The marks of any files that it learnt from besides the run's own."""
    notes: dict[str, Any] = field(default_factory=dict)
    """For the manifest."""


def open_all(examples: Sequence[Example], prepare: Callable[[bytes], T]) -> dict[int, T]:
    """By their index, those that pass the gate. Every scan that does not open is reported at once."""
    opened, faults = {}, []
    for index, example in track(enumerate(examples), "Reading scans", len(examples)):
        try:
            if isinstance(example.file, Scan) and example.file.fault:
                raise Rejected(example.file.fault)
            opened[index] = prepare(example.file.read_bytes())
        except Rejected as fault:
            faults.append(f"{example.file}: {fault}")
        except Ungradable as reason:
            log.warning("A scan is left out. %s", reason)
    require_none(faults)
    return opened
