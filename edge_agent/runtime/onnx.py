"""ONNX Runtime, on the CPU."""

import os

import onnxruntime

from edge_agent.errors import BundleError
from edge_agent.runtime.graph import Floats as Floats

# ONNX Runtime would count the host's cores and pin threads to them, whatever this process may use.
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0


class OnnxGraph:
    def __init__(self, graph: bytes, threads: int = 0, precision: str = "fp32") -> None:
        self.name = f"onnxruntime-cpu-{precision}"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or _CORES
        # Spinning threads would take the cores that decoding needs between runs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            # Its fallback prints to stdout, among the results.
            self._session = onnxruntime.InferenceSession(
                graph, options, ["CPUExecutionProvider"], enable_fallback=0
            )
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise BundleError(f"ONNX Runtime cannot load the model: {error}") from error
        self._input = self._session.get_inputs()[0]

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self._input.shape[1:])

    def run(self, batch: Floats, output: str) -> Floats:
        result: Floats = self._session.run([output], {self._input.name: batch})[0]
        return result
