"""ONNX Runtime, on the CPU."""

import onnxruntime

from edge_agent.errors import BundleError
from edge_agent.runtime.graph import Floats as Floats

onnxruntime.disable_telemetry_events()


class OnnxGraph:
    name = "onnxruntime-cpu-fp32"

    def __init__(self, graph: bytes, threads: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Spinning threads would take the cores that decoding needs between runs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise BundleError(f"ONNX Runtime cannot load the model: {error}") from error
        self._input = self._session.get_inputs()[0]

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self._input.shape[1:])

    def run(self, batch: Floats, output: str) -> Floats:
        result: Floats = self._session.run([output], {self._input.name: batch})[0]
        return result
