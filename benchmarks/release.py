"""How much a head release moves, and how soon it is live: a real hub and agent, on loopback.

python -m benchmarks.release
"""

import io
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from cloud_trainer.demo.synthetic import paint
from cloud_trainer.hub import releases
from cloud_trainer.hub.home import Hub
from edge_agent.bundle import HEAD, SELF_TEST, Bundle
from edge_agent.runtime.model import self_test_of
from tests.edge_agent.agents import Agent
from tests.fleet import RunningHub, eventually

RELEASES = 10
SCANS = 20


def retuned(starter: Bundle, number: int) -> Bundle:
    """Each part that tuning changes has new bytes, so that the device must fetch it."""
    head = onnx.load_from_string(starter.parts[HEAD])
    head.doc_string = str(number)
    np.savez(test := io.BytesIO(), number=number, **self_test_of(starter))
    return starter.replace({HEAD: head.SerializeToString(), SELF_TEST: test.getvalue()})


def main(folder: Path) -> None:
    starter, seconds = Bundle.open("retina"), []
    agent = Agent(folder / "agent")
    with RunningHub(folder / "hub") as running, Hub(running.home) as hub:
        running.enrol(agent.home, "north")
        for number in range(SCANS):
            (agent.camera / f"p{number}_left.jpg").write_bytes(paint(number % 5, number))
        with agent:
            agent.reaches(results=SCANS, pending=0, updates="up to date")
            for number in range(RELEASES):
                bundle, started = retuned(starter, number), time.monotonic()
                releases.publish(hub, bundle, "north", force=True)
                agent.reaches(model=bundle.id)
                seconds.append(time.monotonic() - started)
            (trial,) = eventually(lambda: releases.history(hub)[-1].trials)
        size = sum(len(part) for part in bundle.parts.values() if part not in starter.parts.values())
        size += releases.current(hub, "north").ByteSize()
    print(f"{size} bytes; live in {statistics.median(seconds):.2f} s (median), {max(seconds):.2f} s at worst")
    print(f"shadow run: {trial.shadow}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
