"""The logic around TensorRT, against a fake of it."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import edge_agent.runtime.tensorrt
from edge_agent.errors import DiascreenError
from edge_agent.screener import Screener
from tests.commands import command, needs_cloud, rows

FAKE = Path(__file__).parent / "fake"
CPU, FP16, FP32 = "onnxruntime-cpu-fp32", "tensorrt-gpu-fp16", "tensorrt-gpu-fp32"


@pytest.fixture(autouse=True)
def fake(monkeypatch, tmp_path):
    needs_cloud()  # for onnx, which a Jetson gets from diascreen[tensorrt]

    def bindings():
        names = ("tensorrt", "cuda", "edge_agent.runtime.tensorrt.gpu")
        vars(edge_agent.runtime.tensorrt).pop("gpu", None)
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith(names)}

    real = bindings()
    monkeypatch.syspath_prepend(FAKE)
    monkeypatch.setenv("PYTHONPATH", str(FAKE), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FAKE_BUILDS", str(tmp_path / "builds"))
    monkeypatch.setenv("FAKE_HOLD", str(tmp_path / "hold"))
    (tmp_path / "builds").touch()
    yield
    bindings()
    sys.modules.update(real)


@pytest.fixture
def load(bundle_file, tmp_path):
    return lambda runtime, bundle=bundle_file: Screener(bundle, runtime, tmp_path / "engines")


@pytest.fixture
def builds(tmp_path):
    return lambda: [int(process) for process in (tmp_path / "builds").read_text().split()]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_cpu_serves_until_the_engine_is_built(load, builds, photo_files, tmp_path):
    (tmp_path / "hold").touch()
    screener = load("auto")
    until(builds)
    before = screener.screen(photo_files[3])
    (tmp_path / "hold").unlink()
    until(lambda: screener.screen(photo_files[3]).runtime == FP16)

    assert before.runtime == CPU
    assert screener.screen(photo_files[3]).probabilities == pytest.approx(before.probabilities, abs=0.05)
    assert screener.heatmap(photo_files[3]).startswith(b"\x89PNG")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(screener.screen, photo_files)) == list(map(screener.screen, photo_files))


def test_an_engine_is_rebuilt_only_for_other_weights_gpu_version_or_damage(
    load, builds, monkeypatch, tmp_path
):
    bundle = load("tensorrt").bundle
    assert (load("auto", bundle.replace(name="tuned")).model.runtime, len(builds())) == (FP16, 1)

    (file,) = (tmp_path / "engines").glob("*.cached")
    file.write_bytes(file.read_bytes()[:-1])
    load("tensorrt")
    load("tensorrt", bundle.replace({"backbone.onnx": bundle.parts["backbone.onnx"] + b"\x32\x01x"}))
    monkeypatch.setenv("FAKE_GPU", "Thor")
    load("tensorrt")
    monkeypatch.setattr("tensorrt.__version__", "11.0.0")
    monkeypatch.setattr("edge_agent.runtime.tensorrt.engines.MOST_ENGINES", 2)
    load("tensorrt")
    assert (len(builds()), len(list((tmp_path / "engines").glob("*.cached")))) == (5, 2)


def test_fp16_that_fails_the_self_test_gives_way_to_fp32_for_good(load, builds, monkeypatch):
    monkeypatch.setenv("FAKE_FAULT", "overflow")
    assert [load("tensorrt").model.runtime, load("auto").model.runtime, len(builds())] == [FP32, FP32, 2]


@pytest.mark.parametrize(("fault", "afterwards"), [("overflow", FP16), ("run", CPU), ("hang", CPU)])
def test_the_cpu_grades_what_the_gpu_fails_on(load, photo_files, monkeypatch, fault, afterwards):
    load("tensorrt")
    screener = load("auto")
    monkeypatch.setattr("edge_agent.runtime.tensorrt.gpu.RUN_SECONDS", 0)
    monkeypatch.setenv("FAKE_FAULT", fault)
    assert screener.screen(photo_files[0]) == load("onnx").screen(photo_files[0])
    monkeypatch.delenv("FAKE_FAULT")
    assert screener.screen(photo_files[0]).runtime == afterwards


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [("FAKE_GPU", "", "cudaErrorNoDevice"), ("FAKE_FAULT", "parse", "importer")],
)
def test_a_fault_is_an_error_only_if_tensorrt_was_asked_for(load, monkeypatch, caplog, setting, value, cause):
    monkeypatch.setenv(setting, value)
    with pytest.raises(DiascreenError, match=cause):
        load("tensorrt")
    screener = load("auto")
    until(lambda: cause in caplog.text)
    assert screener.model.runtime == CPU


def test_a_build_ends_with_its_model(load, builds, tmp_path):
    (tmp_path / "hold").touch()
    screener = load("auto")
    until(builds)
    assert psutil.pid_exists(builds()[0])
    del screener
    until(lambda: not psutil.pid_exists(builds()[0]))


def test_predict_waits_for_a_build_only_when_told_to(bundle_file, photo_files, tmp_path):
    def runtime(*flags):
        words = ("predict", photo_files[0], "--model", bundle_file, "--json", *flags)
        return rows(command("edge-agent", *words))[0]["runtime"]

    (tmp_path / "hold").touch()
    assert runtime() == CPU
    (tmp_path / "hold").unlink()
    assert [runtime("--runtime", "tensorrt"), runtime(), runtime("--runtime", "onnx")] == [FP16, FP16, CPU]


@pytest.mark.parametrize("gpu", ["Orin", ""])
def test_export_writes_the_graphs_and_with_a_gpu_the_engine(bundle_file, monkeypatch, tmp_path, gpu):
    monkeypatch.setenv("FAKE_GPU", gpu)
    out = tmp_path / "out"
    done = command("cloud-trainer", "export", bundle_file, "--format", "tensorrt", "--out", out)

    assert {"backbone.fp16.onnx", "backbone.fp32.onnx", "head.onnx"} < {file.name for file in out.iterdir()}
    engines = [file.read_bytes() for file in out.glob("*Orin*10.3.0.fp16.engine")]
    assert engines == ([(out / "backbone.fp16.onnx").read_bytes()] if gpu else [])
    assert ("No engine was built" in done.stderr) == (not gpu)
