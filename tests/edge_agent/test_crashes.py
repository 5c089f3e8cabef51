"""The agent, in a process of its own, under what may kill it."""

import io
import random
import shutil
import signal
import struct
import time
import zlib
from contextlib import closing

import psutil
import pytest
from PIL import Image

from edge_agent.scans import MAX_FILE_BYTES
from edge_agent.store import Store
from tests.commands import system_program
from tests.edge_agent.agents import Agent
from tests.fleet import eventually
from tests.processes import has_ended

# Gives Pillow a real fault in native code, for any file that ends in a marker.
FAULT = """
import ctypes, resource
from PIL import Image
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
real = Image.open
def faulty(file, *arguments, **options):
    if file.getvalue().endswith(b"poison"):
        ctypes.string_at(0)
    return real(file, *arguments, **options)
Image.open = faulty
"""


@pytest.mark.timeout(600)
def test_kill_9_while_300_scans_arrive_leaves_one_graded_result_for_each(tmp_path, bundle_file, photo_files):
    chance, patients = random.Random(9), [f"{number:03}" for number in range(300)]
    with Agent(tmp_path, "--model", bundle_file, settings="settle_seconds = 0.1\n") as agent:
        for first in range(0, 300, 50):
            for number in range(first, first + 50):
                shutil.copy(photo_files[number % 12], agent.camera / f"{patients[number]}_l.jpg")
            moment = first + chance.randrange(1, 40)
            eventually(lambda moment=moment: agent.status().results >= moment, 120)
            time.sleep(chance.uniform(0, 0.05))
            children = psutil.Process(agent.process.pid).children()
            for child in children if chance.random() < 0.5 else ():  # as in a power cut
                child.kill()
            agent.stop(signal.SIGKILL)
            eventually(lambda children=children: all(map(has_ended, children)))
            logged = len(agent.log.read_text())
            agent.start()
        # The last start may find nothing left to do, and must still be up before it is told to stop.
        eventually(lambda: "The agent is running." in agent.log.read_text()[logged:], 120)
        agent.reaches(results=300)
        assert agent.stop() == 0
    with closing(Store(agent.home)) as store:
        results = sorted(store.results(), key=lambda result: result.patient_id)
        assert [(result.patient_id, result.status) for result in results] == [(p, "ok") for p in patients]
        assert sorted(item.result.patient_id for item in store.outbox.pending(999)) == patients
        for number, result in enumerate(results):
            assert store.photos.read(result.scan_id) == photo_files[number % 12].read_bytes()
    assert len(list((agent.home / "photos").iterdir())) == 300


def test_a_scan_that_crashes_the_decoder_is_rejected_and_the_agent_goes_on(
    tmp_path, bundle_file, photo_files
):
    (tmp_path / "sitecustomize.py").write_text(FAULT)
    image = Image.open(photo_files[0])
    with Agent(tmp_path, "--model", bundle_file, environment={"PYTHONPATH": str(tmp_path)}) as agent:
        image.save(png := io.BytesIO(), "PNG")
        (agent.camera / "bad_l.png").write_bytes(png.getvalue() + b"poison")
        (agent.camera / "good_l.png").write_bytes(png.getvalue())
        agent.reaches(results=2)

        # A decoder that dies for another cause, such as the system's memory killer, blames no scan.
        for child in psutil.Process(agent.process.pid).children():
            child.kill()
        shutil.copy(photo_files[1], agent.camera / "later_l.jpg")
        agent.reaches(results=3)
    found = {case.result.patient_id: case.result for case in agent.cases()}
    assert [found[name].status for name in ("bad", "good", "later")] == ["rejected", "ok", "ok"]
    assert "crashes" in found["bad"].reason


def huge_png(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(10**6))) + chunk(b"IEND", b"")


def test_oversize_files_are_refused_under_a_cap_of_1_gb(tmp_path, bundle_file, photo_files):
    cap = (system_program("prlimit"), f"--data={2**30}")
    with Agent(tmp_path, "--model", bundle_file, launcher=cap, environment={"OMP_NUM_THREADS": "1"}) as agent:
        for name, size in (("large", MAX_FILE_BYTES + 1), ("vast", 8 * 2**30)):
            with (agent.camera / f"{name}_l.jpg").open("wb") as file:
                file.truncate(size)
        (agent.camera / "wide_l.png").write_bytes(huge_png(9000))
        (agent.camera / "bomb_l.png").write_bytes(huge_png(60000))
        shutil.copy(photo_files[0], agent.camera / "good_l.jpg")
        agent.reaches(results=5)
    reasons = {case.result.patient_id: case.result.reason for case in agent.cases()}
    assert reasons.pop("good") is None
    assert all("over the limit" in reason for reason in reasons.values()), reasons
