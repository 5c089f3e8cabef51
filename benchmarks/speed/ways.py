"""Each way in which a scan is screened. Opening one gives a function that takes a case to its last result."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydicom import uid
from pynetdicom import AE, _config

from benchmarks.speed.cases import Case
from benchmarks.speed.servers import CALL_SECONDS, EDGE_AGENT, Server, fetch, grpc_client, start_agent
from edge_agent import Screener
from edge_agent.store import Store

SETTINGS = "settle_seconds = 0.1\npatience_seconds = 0.5\n"
_POLL_SECONDS = 0.01

Way = Callable[[Case], str | None]
"""Returns the last result's status, or None if the case cannot come this way."""


def by_command(models: dict[str, str]) -> Way:
    def screen(case: Case) -> str:
        scans = case.files[0] if len(case.files) == 1 else case.files[0].parent
        command = [EDGE_AGENT, "predict", scans, "--model", models[case.task], "--runtime", "onnx", "--json"]
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, timeout=CALL_SECONDS
        )
        return json.loads(done.stdout.splitlines()[-1])["status"]

    return screen


def in_python(models: dict[str, str]) -> Way:
    screeners = {task: Screener(model, "onnx") for task, model in models.items()}
    return lambda case: list(screeners[case.task].screen_all(case.files))[-1].status


@dataclass
class Agent:
    """Its methods that take a case are ways."""

    server: Server
    store: Store
    watched: Path
    ports: dict[str, int]
    send: Callable[..., list[dict[str, Any]]]

    def by_grpc(self, case: Case) -> str:
        return self.send(*map(Path.read_bytes, case.files), task=case.task, named=False)[-1]["status"]

    def by_folder(self, case: Case) -> str:
        with self._awaiting(case):
            for file in case.files:
                os.link(file, self.watched / case.task / f"{case.size}-{file.name}")
        return self._last(case).status

    def by_dicom(self, case: Case) -> str | None:
        if not case.instances:
            return None
        _config.STORE_SEND_CHUNKED_DATASET = True  # so that the sender parses nothing
        sender = AE()
        sender.add_requested_context(uid.SecondaryCaptureImageStorage, uid.JPEGBaseline8Bit)
        sender.add_requested_context(uid.MRImageStorage, uid.ExplicitVRLittleEndian)
        with self._awaiting(case):
            association = sender.associate("127.0.0.1", self.ports["dicom"])
            statuses = {association.send_c_store(file).Status for file in case.instances}
            association.release()
            if statuses != {0}:
                raise RuntimeError(f"C-STORE answered {statuses}")
        return self._last(case).status

    def to_hub(self, case: Case) -> str:
        status = self.by_grpc(case)
        self.server.wait_for(lambda: not self.store.outbox.pending(1), _POLL_SECONDS)
        return status

    def on_page(self, case: Case) -> str:
        """For a case that has just been screened: the list, its visit, and the pictures there."""
        result = self._last(case)
        pictures = ["picture.jpg", "heatmap.png"][: 2 if result.status == "ok" else 1]
        for path in ("/", f"/visits/{result.scan_id}", *(f"/scans/{result.scan_id}/{p}" for p in pictures)):
            fetch(self.ports["page"], path)
        return result.status

    def _last(self, case: Case) -> Any:
        return self.store.cases.recent(case.task, 1)[0].result

    @contextmanager
    def _awaiting(self, case: Case) -> Iterator[None]:
        expected = self.store.count() + case.scans
        yield
        self.server.wait_for(lambda: self.store.count() >= expected, _POLL_SECONDS)


@contextmanager
def running_agent(folder: Path, models: dict[str, str], uplink: str | None = None) -> Iterator[Agent]:
    """With an `uplink`, its home must be enrolled."""
    flags = [
        "--watch",
        watched := folder / "watched",
        "--grpc-port",
        0,
        "--dicom-port",
        0,
        "--runtime",
        "onnx",
    ]
    for task, model in models.items():
        (watched / task).mkdir(parents=True)
        flags += ["--model", model]
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(folder / "home")))
        server = stack.enter_context(
            start_agent(folder, *flags, "--uplink", uplink or "mqtt", settings=SETTINGS)
        )
        server.wait_for(
            lambda: store.notes().get("runtime") and (not uplink or store.notes()["link"] == "connected")
        )
        ports = {name: int(store.notes()[name].rpartition(":")[2]) for name in ("grpc", "dicom", "page")}
        yield Agent(server, store, watched, ports, grpc_client(stack, ports["grpc"]))
