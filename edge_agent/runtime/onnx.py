"""ONNX Runtime, on the CPU."""

from threading import Lock
from typing import Any

from edge_agent.errors import BundleError
from edge_agent.footprint import CORES, is_crowded
from edge_agent.runtime.graph import Floats as Floats


class OnnxGraph:
    """Unless `threads` is given, a run has every core, or one while there are scans enough to fill them."""

    def __init__(self, graph: bytes, threads: int = 0, precision: str = "fp32") -> None:
        self.name = f"onnxruntime-cpu-{precision}"
        self._graph, self._lock = graph, Lock()
        # ONNX Runtime would count the host's cores and pin threads to them, whatever this process may use.
        self._alone, self._crowded = threads or CORES, threads or 1
        self._sessions = {self._alone: _session(graph, self._alone)}
        self._input = self._sessions[self._alone].get_inputs()[0]

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self._input.shape[1:])

    def run(self, batch: Floats, output: str) -> Floats:
        threads = self._crowded if is_crowded() else self._alone
        with self._lock:
            if threads not in self._sessions:  # a session's threads are fixed
                self._sessions[threads] = _session(self._graph, threads)
        result: Floats = self._sessions[threads].run([output], {self._input.name: batch})[0]
        return result


def _session(graph: bytes, threads: int) -> Any:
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
