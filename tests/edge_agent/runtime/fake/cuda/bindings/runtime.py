"""The CUDA calls that the runtime makes, on ordinary memory."""

import ctypes
import os
from enum import IntEnum
from types import SimpleNamespace

cudaError_t = IntEnum("cudaError_t", {"cudaSuccess": 0, "cudaErrorNoDevice": 100, "cudaErrorNotReady": 600})
cudaMemcpyKind = IntEnum("cudaMemcpyKind", {"cudaMemcpyHostToDevice": 1, "cudaMemcpyDeviceToHost": 2})

_OK = cudaError_t.cudaSuccess
_memory = {}


def cudaGetDeviceProperties(device):
    name = os.environ.get("FAKE_GPU", "Orin")
    if not name:
        return cudaError_t.cudaErrorNoDevice, None
    return _OK, SimpleNamespace(name=name.encode(), major=8, minor=7)


def cudaMalloc(size):
    buffer = ctypes.create_string_buffer(size)
    _memory[ctypes.addressof(buffer)] = buffer
    return _OK, ctypes.addressof(buffer)


def cudaFree(devPtr):
    del _memory[devPtr]
    return (_OK,)


def cudaMemcpyAsync(dst, src, count, kind, stream):
    assert count == len(_memory[dst if kind == cudaMemcpyKind.cudaMemcpyHostToDevice else src])
    ctypes.memmove(dst, src, count)
    return (_OK,)


def cudaStreamCreate():
    return _OK, 1


def cudaStreamQuery(stream):
    return (cudaError_t.cudaErrorNotReady if os.environ.get("FAKE_FAULT") == "hang" else _OK,)


def cudaStreamDestroy(stream):
    return (_OK,)
