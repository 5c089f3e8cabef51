"""TensorRT itself against the CPU. This runs only where there is a GPU."""

import pytest

from edge_agent.runtime.tensorrt.engines import NoTensorRT
from edge_agent.screener import Screener


@pytest.mark.timeout(3600)
def test_the_gpu_grades_as_the_cpu_does(photo_files, tmp_path):
    try:
        gpu = Screener("retina", "tensorrt", tmp_path)
    except NoTensorRT as missing:
        pytest.skip(str(missing))
    cpu = Screener("retina", "onnx-fp32")

    assert Screener("retina", "auto", tmp_path).model.runtime == gpu.model.runtime == "tensorrt-gpu-fp16"
    pairs = list(zip(gpu.screen_all(photo_files), cpu.screen_all(photo_files), strict=True))
    assert any(expected.status == "ok" for _, expected in pairs)
    for got, expected in pairs:
        assert got.status == expected.status
        assert got.probabilities == pytest.approx(expected.probabilities, abs=0.03)
