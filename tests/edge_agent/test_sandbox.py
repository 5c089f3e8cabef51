import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest

from edge_agent import sandbox
from edge_agent.errors import Rejected
from tests.fleet import eventually


@pytest.fixture
def box():
    with closing(sandbox.Sandbox()) as box:
        yield box


def test_a_hang_or_an_odd_error_rejects_only_its_own_scan(box, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Rejected, match="stalls"):
        patch.setattr(sandbox, "CALL_SECONDS", 0.1)
        box.call(time.sleep, 600)
    with pytest.raises(Rejected, match=r"\(ValueError\)") as refusal:
        box.call(int, "secret")
    assert "secret" not in str(refusal.value)
    assert box.call(os.getppid) == os.getpid()


def test_a_slow_scan_holds_up_no_other_and_the_spare_process_ends_when_idle(box, tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "USUAL", 1)
    monkeypatch.setattr(sandbox, "CALL_SECONDS", 200)
    os.mkfifo(pipe := tmp_path / "slow")
    first = box.call(os.getpid)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(box.call, Path.read_bytes, pipe)
        with pipe.open("wb") as writer:
            second = box.call(os.getpid)
            writer.write(b"done")
    assert (slow.result(), first != second) == (b"done", True)
    box.shrink()
    assert psutil.pid_exists(second)
    monkeypatch.setattr(sandbox, "IDLE_SECONDS", 0)
    box.shrink()
    eventually(lambda: not psutil.pid_exists(second))
    assert box.call(os.getpid) == first


def test_a_queue_that_moves_starts_no_spare_process(box, monkeypatch):
    monkeypatch.setattr(sandbox, "USUAL", 1)
    monkeypatch.setattr(sandbox, "PATIENCE_SECONDS", 3)
    box.start()
    agent = psutil.Process()
    before = agent.children()
    with ThreadPoolExecutor(40) as pool:
        list(pool.map(partial(box.call, time.sleep), [0.1] * 40))
    assert agent.children() == before


def test_a_series_never_takes_the_photos_process_and_its_own_ends_when_idle(box, monkeypatch):
    photos, series = box.call(os.getpid), box.call_aside(os.getpid)
    monkeypatch.setattr(sandbox, "IDLE_SECONDS", 0)
    box.shrink()
    assert [psutil.pid_exists(each) for each in (photos, series)] == [True, False]


def test_a_decoder_loads_no_model_runtime(box):
    loaded = [part.path for part in psutil.Process(box.call(os.getpid)).memory_maps()]
    assert any("cv2" in path for path in loaded)
    assert not any("onnxruntime" in path or "grpc" in path for path in loaded)
