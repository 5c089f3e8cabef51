"""Diabetic retinopathy from a colour fundus photo."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from edge_agent.decision import RETINOPATHY, Classes
from edge_agent.heatmap import draw_heatmap
from edge_agent.runtime import Model
from edge_agent.runtime.graph import Floats
from edge_agent.scans.pixels import Pixels
from edge_agent.tasks.retina.field import Preparation, normalise, read_field
from edge_agent.tasks.retina.quality import Limits, check_likeness, check_quality
from edge_agent.tasks.task import Reading


@dataclass(frozen=True)
class Fundus:
    """It holds 8-bit pixels, since the tensor would be four times as much to pass between processes."""

    picture: Pixels
    mask: Pixels
    preparation: Preparation
    limits: Limits

    @property
    def tensor(self) -> Floats:
        return normalise(self.picture, self.mask, self.preparation)

    def read(self, model: Model) -> Reading:
        features = model.embed(self.tensor)
        check_likeness(features, self.limits)
        return Reading(features)

    def explain(self, model: Model) -> bytes:
        return draw_heatmap(self.picture, model.evidence(self.tensor))


class Retina:
    classes: ClassVar[Classes] = RETINOPATHY

    def __init__(self, preparation: Mapping[str, Any], check: Mapping[str, Any]) -> None:
        self._preparation = Preparation.model_validate(preparation)
        self._limits = Limits.model_validate(check)

    def prepare(self, content: bytes) -> Fundus:
        field = read_field(content, self._preparation.size)
        check_quality(field, self._limits)
        return Fundus(field.pixels, field.mask, self._preparation, self._limits)
