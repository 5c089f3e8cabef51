"""Running an engine."""

import logging
import threading
import time
import weakref
from typing import Any

import numpy as np
import tensorrt as trt
from cuda.bindings import runtime as cuda

from edge_agent.errors import DiascreenError
from edge_agent.runtime.graph import Floats

RUN_SECONDS = 10


class _Log(trt.ILogger):  # type: ignore[misc]
    """TensorRT's own logger prints to stdout, among the results."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)

    def log(self, severity: Any, message: str) -> None:
        if int(severity) <= int(trt.ILogger.ERROR):
            logging.getLogger(__name__).error("TensorRT: %s", message)


_LOGGER = _Log()  # TensorRT keeps the first one for the life of the process


def describe() -> str:
    """All that an engine is tied to, apart from its graph."""
    gpu = _checked(cuda.cudaGetDeviceProperties(0))
    return f"{gpu.name.decode()}, compute {gpu.major}.{gpu.minor}, TensorRT {trt.__version__}"


class TensorRTGraph:
    """An engine for one item at a time, whose input and outputs are FP32."""

    def __init__(self, serialised: bytes, precision: str) -> None:
        self.name = f"tensorrt-gpu-{precision}"
        self._lock = threading.Lock()
        self._runtime = trt.Runtime(_LOGGER)
        self._engine = engine = self._runtime.deserialize_cuda_engine(serialised)
        self._context = None if engine is None else engine.create_execution_context()
        if self._context is None:
            raise DiascreenError("TensorRT cannot load the engine. Check that the GPU has memory free.")
        names = [engine.get_tensor_name(number) for number in range(engine.num_io_tensors)]
        self._input = next(name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT)
        self._shapes = {name: tuple(engine.get_tensor_shape(name)) for name in names}
        self.input_shape: tuple[int, ...] = self._shapes[self._input][1:]
        self._stream = _checked(cuda.cudaStreamCreate())
        weakref.finalize(self, cuda.cudaStreamDestroy, self._stream)
        self._addresses = {}
        for name, shape in self._shapes.items():
            address = self._addresses[name] = int(_checked(cuda.cudaMalloc(4 * int(np.prod(shape)))))
            weakref.finalize(self, cuda.cudaFree, address)
            if not self._context.set_tensor_address(name, address):
                raise DiascreenError(f"TensorRT refuses the memory for {name}.")

    def run(self, batch: Floats, output: str) -> Floats:
        if batch.shape[1:] != self.input_shape:  # the copy below would overrun the GPU's buffer
            raise ValueError(f"the input's shape is {batch.shape[1:]}, not {self.input_shape}")
        answers = np.empty((len(batch), *self._shapes[output][1:]), np.float32)
        kinds = cuda.cudaMemcpyKind
        for item, answer in zip(np.ascontiguousarray(batch, np.float32), answers, strict=True):
            with self._lock:
                source, target = item.ctypes.data, self._addresses[self._input]
                self._copy(target, source, item.nbytes, kinds.cudaMemcpyHostToDevice)
                if not (self._context and self._context.execute_async_v3(int(self._stream))):
                    raise DiascreenError("TensorRT could not run the engine.")
                self._wait()
                source, target = self._addresses[output], answer.ctypes.data
                self._copy(target, source, answer.nbytes, kinds.cudaMemcpyDeviceToHost)
                self._wait()
        return answers

    def _copy(self, target: int, source: int, size: int, kind: Any) -> None:
        _checked(cuda.cudaMemcpyAsync(target, source, size, kind, self._stream))

    def _wait(self) -> None:
        deadline = time.monotonic() + RUN_SECONDS  # cudaStreamSynchronize has no timeout
        while (state := cuda.cudaStreamQuery(self._stream))[0] == cuda.cudaError_t.cudaErrorNotReady:
            if time.monotonic() > deadline:
                raise DiascreenError(f"The GPU gave no answer in {RUN_SECONDS} seconds.")
            time.sleep(0.0005)
        _checked(state)


def _checked(returned: tuple[Any, ...]) -> Any:
    if returned[0] != cuda.cudaError_t.cudaSuccess:
        raise DiascreenError(
            f"CUDA reports {returned[0].name}. Check the GPU and its driver, "
            "and that cuda-bindings has the same major version as CUDA."
        )
    return returned[-1]
