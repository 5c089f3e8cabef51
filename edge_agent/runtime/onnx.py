"""ONNX Runtime, on the CPU."""

import time
from threading import Lock
from typing import Any

from edge_agent.errors import BundleError
from edge_agent.footprint import CORES, is_crowded
from edge_agent.runtime.graph import Floats as Floats

_CALM_SECONDS = 1.0


class OnnxGraph:
    """Unless `threads` is given, a run has every core, or one while there are scans enough to fill them."""

    def __init__(self, graph: bytes, threads: int = 0, precision: str = "fp32") -> None:
        self.name = f"onnxruntime-cpu-{precision}"
        self._graph, self._lock, self._calm_at = graph, Lock(), 0.0
        # ONNX Runtime would count the host's cores and pin threads to them, whatever this process may use.
        self._alone, self._crowded = threads or CORES, threads or 1
        self._sessions: dict[int, Any] = {}
        described = self._session().get_inputs()[0]
        self._input, self.input_shape = described.name, tuple(described.shape[1:])

    def run(self, batch: Floats, output: str) -> Floats:
        result: Floats = self._session().run([output], {self._input: batch})[0]
        return result

    def _session(self) -> Any:
        """A session's threads are fixed, and it holds much memory, so one makes way for the other."""
        with self._lock:
            now = time.monotonic()
            if is_crowded():
                self._calm_at = now + _CALM_SECONDS
            if (threads := self._crowded if now < self._calm_at else self._alone) not in self._sessions:
                self._sessions.clear()
                self._sessions[threads] = _load(self._graph, threads)
            return self._sessions[threads]


def _load(graph: bytes, threads: int) -> Any:
    import onnxruntime  # not above: a decoder's process imports this file, and runs no model

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # its one block comes on top of the first run's, and is no faster
    # Spinning threads would take the cores that decoding needs between runs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        # Its fallback prints to stdout, among the results.
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise BundleError(f"ONNX Runtime cannot load the model: {error}") from error
