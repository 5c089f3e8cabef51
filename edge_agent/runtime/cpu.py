"""A backbone on the CPU: in INT8 if the bundle has that and this processor passes its test, else in FP32."""

import logging
from collections.abc import Callable

from edge_agent.bundle import BACKBONE, BACKBONE_INT8, Bundle
from edge_agent.errors import BundleError
from edge_agent.runtime.graph import Floats, Graph
from edge_agent.runtime.onnx import OnnxGraph

log = logging.getLogger(__name__)


class Cpu:
    def __init__(self, bundle: Bundle, prove: Callable[[Graph], None], integers: bool) -> None:
        self._parts, self._prove = bundle.parts, prove
        self._rounded = self._integers() if integers else None
        self._serving = self._rounded or self._floats()
        self.name, self.input_shape = self._serving.name, self._serving.input_shape

    def run(self, batch: Floats, output: str) -> Floats:
        if self._rounded and output != "features":
            # Loaded for each heatmap: that takes a moment, and keeping it would take tens of megabytes.
            return self._floats().run(batch, output)
        return self._serving.run(batch, output)

    def _floats(self) -> Graph:
        graph = OnnxGraph(self._parts[BACKBONE])
        self._prove(graph)
        return graph

    def _integers(self) -> Graph | None:
        if BACKBONE_INT8 not in self._parts:
            return None
        try:
            graph = OnnxGraph(self._parts[BACKBONE_INT8], precision="int8")
            self._prove(graph)
        except BundleError as error:  # x86 without VNNI saturates its sums
            log.debug("INT8 is not used. %s", error)
            return None
        return graph
