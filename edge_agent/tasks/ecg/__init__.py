"""Infarcts and other abnormalities from a twelve-lead ECG printout."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import cv2
import numpy as np

from edge_agent.bundle.manifest import Section
from edge_agent.decision import ECG_FINDINGS, Classes
from edge_agent.heatmap import to_png
from edge_agent.runtime import Model
from edge_agent.scans.pixels import Pixels
from edge_agent.tasks.ecg.page import PER_MM, Layout, read_grid
from edge_agent.tasks.ecg.trace import BEAT, Trace, read_trace
from edge_agent.tasks.ecg.waves import chart, measure
from edge_agent.tasks.scale import Scale
from edge_agent.tasks.task import Reading

_BLUE = (0, 90, 220)


class Preparation(Section):
    layout: Layout = Layout()
    scale: Scale = Scale()


class Ecg:
    classes: ClassVar[Classes] = ECG_FINDINGS

    def __init__(self, preparation: Mapping[str, Any], check: Mapping[str, Any]) -> None:
        """The layout is the gate."""
        self._preparation = Preparation.model_validate(preparation)

    def prepare(self, content: bytes) -> "Printout":
        grid = read_grid(content, self._preparation.layout)
        return Printout(grid.pixels, read_trace(grid.ink, self._preparation.layout), self._preparation)


@dataclass(frozen=True)
class Printout:
    picture: Pixels
    trace: Trace
    preparation: Preparation

    def read(self, model: Model) -> Reading:
        return Reading(np.append(model.embed(chart(self.trace)), self.preparation.scale(measure(self.trace))))

    def explain(self, model: Model) -> bytes:
        """The grid, with a dot at each beat that was found, and under each lead the beat that was judged."""
        picture, layout = self.picture.copy(), self.preparation.layout
        for peak in self.trace.peaks:
            cv2.circle(
                picture, (round(layout.start * PER_MM + peak), len(picture) - 12), 4, _BLUE, -1, cv2.LINE_AA
            )
        for lead, beat in enumerate(self.trace.beats):
            x = (layout.start + 62.5 * (lead // 3) + 22) * PER_MM + np.arange(BEAT)
            y = (layout.baselines[lead % 3] + 19 - beat) * PER_MM
            cv2.polylines(picture, [np.column_stack([x, y]).astype(np.int32)], False, _BLUE, 1, cv2.LINE_AA)
        return to_png(picture)
