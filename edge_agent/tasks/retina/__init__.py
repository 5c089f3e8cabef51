"""Diabetic retinopathy from a colour fundus photo."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from edge_agent.decision import RETINOPATHY, Classes
from edge_agent.runtime import Model
from edge_agent.tasks.retina.field import Preparation, normalise, read_field
from edge_agent.tasks.retina.quality import Limits, check_likeness, check_quality
from edge_agent.tasks.task import Prepared, Reading


@dataclass(frozen=True)
class Fundus(Prepared):
    limits: Limits

    def read(self, model: Model) -> Reading:
        reading = super().read(model)
        check_likeness(reading.features, self.limits)
        return reading


class Retina:
    classes: ClassVar[Classes] = RETINOPATHY

    def __init__(self, preparation: Mapping[str, Any], check: Mapping[str, Any]) -> None:
        self._preparation = Preparation.model_validate(preparation)
        self._limits = Limits.model_validate(check)

    def prepare(self, content: bytes) -> Prepared:
        field = read_field(content, self._preparation.size)
        check_quality(field, self._limits)
        return Fundus(normalise(field.pixels, field.mask, self._preparation), field.pixels, self._limits)
