"""Fundus photos cut to their field once, by the device's own code, and kept on disk for training."""

import logging
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from cloud_trainer.data.cameras import reframe, rephotograph
from cloud_trainer.data.labels import Example, require_none
from cloud_trainer.data.lesions import paste, read_lesions
from cloud_trainer.progress import track
from edge_agent.errors import Rejected, Ungradable
from edge_agent.runtime.onnx import Floats
from edge_agent.scans import read_scan
from edge_agent.scans.photo import Pixels
from edge_agent.tasks.retina.field import Preparation, normalise, read_field
from edge_agent.tasks.retina.quality import Limits, check_quality

log = logging.getLogger(__name__)

_PASTED_SHARE = 0.25
_LEAST_PASTED = 2e-4  # of the photo's area, in lesions other than microaneurysms, to be sure of grade 2


@dataclass(frozen=True)
class Lesson:
    """One photo as training shows it."""

    tensor: Floats
    grades: tuple[int, int]
    """The lowest and the highest grade that it may have."""
    lesions: Pixels | None
    """A bit for each kind of lesion at each pixel, where that is known."""
    clean: Floats | None = None
    """The same view without the simulated camera, for a teacher."""


class Photos:
    """`examples` holds those given, less any in which no retina can be seen, or that fail a `gate`."""

    def __init__(
        self,
        examples: Sequence[Example],
        preparation: Preparation,
        masks: Mapping[Path, Path] = {},
        gate: Limits | None = None,
    ) -> None:
        self._preparation, self._gate = preparation, gate
        size = preparation.size
        with tempfile.TemporaryFile() as file:  # the mapping outlives the handle
            self._fields = np.memmap(file, np.uint8, "w+", shape=(len(examples), size, size, 4))
        self.examples: list[Example] = []
        faults, refused = [], Counter[str]()
        with ThreadPoolExecutor(4) as pool:
            read = track(pool.map(self._read, examples), "Reading photos", len(examples))
            for example, field in zip(examples, read, strict=True):
                if isinstance(field, Rejected):
                    faults.append(f"{example.file}: {field}")
                elif isinstance(field, Ungradable):
                    refused[str(field)] += 1
                else:
                    self._fields[len(self.examples)] = field
                    self.examples.append(example)
        require_none(faults)
        for reason, count in refused.items():
            log.warning("%d of %d photos cannot be graded. %s", count, len(examples), reason)
        self._lesions = {photo.resolve(): read_lesions(photo, mask, size) for photo, mask in masks.items()}

    def __len__(self) -> int:
        return len(self.examples)

    def _read(self, example: Example) -> Pixels | Rejected | Ungradable:
        try:
            field = read_field(read_scan(str(example.file)), self._preparation.size)
            if self._gate:
                check_quality(field, self._gate)
        except (Rejected, Ungradable) as refusal:
            return refusal
        return np.dstack([field.pixels, field.mask])

    def _field(self, index: int) -> tuple[Pixels, Pixels]:
        return np.array(self._fields[index, ..., :3]), np.array(self._fields[index, ..., 3])

    def view(self, index: int, camera: Generator | None = None) -> Floats:
        """The backbone's input for a photo: as a device prepares it, or through a simulated `camera`."""
        if camera:
            return self.lesson(index, camera, pasting=False).tensor
        return normalise(*self._field(index), self._preparation)

    def lesson(self, index: int, rng: Generator, pasting: bool = True, taught: bool = False) -> Lesson:
        example = self.examples[index]
        pixels, mask = self._field(index)
        grades = (example.label, example.label)
        outlined = self._lesions.get(Path(str(example.file)).resolve())
        bits = outlined.bits if outlined else np.zeros_like(mask)
        if pasting and self._lesions and example.label == 0 and rng.random() < _PASTED_SHARE:
            donor = list(self._lesions.values())[rng.integers(len(self._lesions))]
            pasted, pasted_bits = paste(pixels, mask, donor, rng)
            if (pasted_bits > 1).mean() > _LEAST_PASTED:
                pixels, bits, grades = pasted, pasted_bits, (2, 3)
        pixels, layers = reframe(pixels, np.dstack([mask, bits]), rng)
        mask = np.ascontiguousarray(layers[..., 0])
        tensor = normalise(rephotograph(pixels, rng), mask, self._preparation)
        clean = normalise(pixels, mask, self._preparation) if taught else None
        known = bool(self._lesions) and (outlined is not None or example.label == 0)
        return Lesson(tensor, grades, layers[..., 1] if known else None, clean)
