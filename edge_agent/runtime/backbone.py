"""Which runtime runs a backbone."""

import atexit
import logging
import threading
import weakref
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from edge_agent.bundle import BACKBONE, Bundle
from edge_agent.errors import DiascreenError
from edge_agent.runtime.cpu import Cpu
from edge_agent.runtime.graph import Floats, Graph

log = logging.getLogger(__name__)

RUNTIMES = ("auto", "onnx", "onnx-fp32", "tensorrt")

_EXIT_SECONDS = 10


def open_backbone(bundle: Bundle, runtime: str, cache: Path | None, prove: Callable[[Graph], None]) -> Graph:
    """The backbone, on a runtime that has passed `prove`, which raises `BundleError` if it does not."""
    cpu, graph = Cpu(bundle, prove, integers=runtime != "onnx-fp32"), bundle.parts[BACKBONE]
    if runtime.startswith("onnx") or (runtime == "auto" and not find_spec("tensorrt")):
        return cpu
    from edge_agent.runtime.tensorrt.engines import Engines

    if runtime == "tensorrt":
        return Engines(graph, cache, prove).obtain()
    fastest = Fastest(cpu)
    try:
        engines = Engines(graph, cache, prove)
        fastest.gpu = engines.cached()
    except DiascreenError as error:
        log.warning("The CPU serves. %s", error)
    else:
        if not fastest.gpu:
            fastest.take_up(engines.obtain)
    return fastest


class Fastest:
    """The GPU while it has an engine that works, and otherwise the CPU."""

    def __init__(self, cpu: Graph) -> None:
        self.gpu: Graph | None = None
        self._cpu = cpu
        self._last = threading.local()
        self.input_shape = cpu.input_shape

    @property
    def name(self) -> str:
        """What this thread's last run used, so that a result names its runtime even during a switch."""
        return getattr(self._last, "name", None) or (self.gpu or self._cpu).name

    def run(self, batch: Floats, output: str) -> Floats:
        if gpu := self.gpu:
            try:
                answer = gpu.run(batch, output)
            except DiascreenError as error:
                self.gpu = None  # most CUDA errors last until the process ends
                log.error("The CPU serves until the next start. %s", error)
            else:
                if np.isfinite(answer).all():  # FP16 may overflow on one scan and not on the self-test
                    self._last.name = gpu.name
                    return answer
        self._last.name = self._cpu.name
        return self._cpu.run(batch, output)

    def take_up(self, obtain: Callable[[threading.Event], Graph]) -> None:
        """Build in the background. The build is given up if the model is replaced or the process ends."""
        stop, alive = threading.Event(), weakref.ref(self)

        def build() -> None:
            try:
                gpu = obtain(stop)
                if fastest := alive():
                    fastest.gpu = gpu
                    log.info("The backbone now runs on %s.", gpu.name)
            except DiascreenError as error:
                if not stop.is_set():
                    log.warning("The CPU serves. %s", error)
            finally:
                atexit.unregister(finish)

        def finish() -> None:
            stop.set()
            thread.join(_EXIT_SECONDS)

        thread = threading.Thread(target=build, name="engine", daemon=True)
        weakref.finalize(self, stop.set)
        atexit.register(finish)
        log.info("The CPU serves while a TensorRT engine is built, which takes minutes.")
        thread.start()
