"""The TensorRT calls that the runtime makes. An engine is its graph, and ONNX Runtime runs it.

A build waits while the file FAKE_HOLD exists, and appends a line to FAKE_BUILDS. FAKE_FAULT names a fault.
"""

import ctypes
import os
import time
from enum import IntEnum
from pathlib import Path

import numpy as np
import onnxruntime

__version__ = "10.3.0"

NetworkDefinitionCreationFlag = IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1})
BuilderFlag = IntEnum("BuilderFlag", ["TF32"])
MemoryPoolType = IntEnum("MemoryPoolType", ["WORKSPACE"])
TensorIOMode = IntEnum("TensorIOMode", ["INPUT", "OUTPUT"])


def _fault(name):
    return os.environ.get("FAKE_FAULT") == name


class ILogger:
    ERROR = 1


class Logger(ILogger):
    def __init__(self, min_severity):
        pass


class Builder:
    def __init__(self, logger):
        pass

    def create_network(self, flags):
        assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return bytearray()

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        with Path(os.environ["FAKE_BUILDS"]).open("a") as builds:
            print(os.getpid(), file=builds)
        while Path(os.environ["FAKE_HOLD"]).exists():
            time.sleep(0.01)
        return memoryview(network)


class IBuilderConfig:
    def set_memory_pool_limit(self, pool, pool_size):
        pass

    def clear_flag(self, flag):
        pass


class OnnxParser:
    num_errors = 1

    def __init__(self, network, logger):
        self._network = network

    def parse(self, model):
        self._network += model
        return not _fault("parse")

    def get_error(self, index):
        return "No importer registered"


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, serialized_engine):
        return ICudaEngine(serialized_engine)


class ICudaEngine:
    def __init__(self, graph):
        self._half = b".fp16" in graph
        self._session = onnxruntime.InferenceSession(graph)
        self._shapes = {t.name: t.shape for t in self._session.get_inputs() + self._session.get_outputs()}
        self.num_io_tensors = len(self._shapes)

    def get_tensor_name(self, index):
        return list(self._shapes)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name == self.get_tensor_name(0) else TensorIOMode.OUTPUT

    def get_tensor_shape(self, name):
        return self._shapes[name]

    def create_execution_context(self):
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._tensors = engine, {}

    def set_tensor_address(self, name, memory):
        pointer = ctypes.cast(memory, ctypes.POINTER(ctypes.c_float))
        self._tensors[name] = np.ctypeslib.as_array(pointer, self._engine.get_tensor_shape(name))
        return True

    def execute_async_v3(self, stream_handle):
        source, *outputs = self._engine._shapes
        answers = self._engine._session.run(outputs, {source: self._tensors[source]})
        for name, answer in zip(outputs, answers, strict=True):
            self._tensors[name][...] = np.nan if self._engine._half and _fault("overflow") else answer
        return not _fault("run")
