"""A real hub, in a process of its own on free loopback ports, and the members and messages to try it with.

with RunningHub(tmp_path / "hub") as hub:
    device = hub.enrol(tmp_path / "device", "north")
    ...
    eventually(lambda: hub.results("north"))
"""

import io
import itertools
import json
import select
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path

from PIL import Image

from edge_agent.bundle import BACKBONE, HEAD, SELF_TEST, Bundle, Decision, Evaluation, Manifest
from edge_agent.bundle.signature import Release
from edge_agent.decision import RETINOPATHY
from edge_agent.gateway import Gateway
from edge_agent.identity import Identity, enroll
from edge_agent.reads import Correction, SecondRead, StatusReport
from edge_agent.result import Result
from edge_agent.wire.reads import correction_to_proto, read_to_proto, status_to_proto
from edge_agent.wire.results import result_to_proto
from edge_agent.wire.v1.uplink_pb2 import Batch, Receipt
from edge_agent.wire.v1.uplink_pb2_grpc import UplinkStub
from tests.commands import PLAIN, needs_cloud

if not PLAIN:
    from cloud_trainer.hub import invites, members, releases
    from cloud_trainer.hub.home import Hub

HUB_PROGRAM = """
from cloud_trainer.cli.hub import hub
from edge_agent.cli.console import new_app, run
app = new_app("")
app.command()(hub)
run(app)
"""


class RunningHub:
    def __init__(self, home: Path, *flags: str) -> None:
        needs_cloud()
        self.home, self._flags = home, flags
        self.log = home.with_name(f"{home.name}.log")
        self._numbers = itertools.count()
        self._gateways: dict[str, Gateway] = {}

    def __enter__(self) -> "RunningHub":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, *flags: str) -> None:
        """Start the hub, or start it again, and wait until it is ready."""
        self.log.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-c", HUB_PROGRAM, "--home", self.home, "--json"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*command, "--grpc-port", "0", "--mqtt-port", "0", *self._flags, *flags],
                stdout=subprocess.PIPE,
                stderr=log,
            )
        with self.process.stdout as output:
            line = select.select([output], [], [], 60)[0] and output.readline()
        if not line:
            self.stop(signal.SIGKILL)
            raise RuntimeError(f"The hub did not start:\n{self.log.read_text()}")
        endpoint = json.loads(line)
        self.host, self.grpc_port, self.mqtt_port = (endpoint[k] for k in ("host", "grpc_port", "mqtt_port"))

    def stop(self, how: int = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        try:
            return self.process.wait(20)
        finally:
            self.process.kill()

    def invite(self, *sites: str, role: str = "device") -> str:
        with Hub(self.home) as hub:
            return invites.invite(hub, sites, role)

    def enrol(self, home: Path, *sites: str, role: str = "device") -> Identity:
        return enroll(self.invite(*sites, role=role), home, role)

    def new_member(self, *sites: str, role: str = "device") -> Identity:
        """Enrol in a fresh home beside the hub's. That home is `.folder.parent`."""
        return self.enrol(self.home.with_name(f"{role}-{next(self._numbers)}"), *sites, role=role)

    def release(self, bundle: Bundle, site: str | None = None, **options: object) -> Release:
        """Release the bundle, evaluated or not."""
        with Hub(self.home) as hub:
            return releases.publish(hub, bundle, site, force=True, **options)

    def revoke(self, member: Identity) -> None:
        with Hub(self.home) as hub:
            members.revoke(hub.database, member.name)

    def gateway(self, site: str) -> Gateway:
        if site not in self._gateways:
            self._gateways[site] = Gateway(self.new_member(site, role="gateway").folder.parent)
        return self._gateways[site]

    def results(self, site: str) -> list[Result]:
        """What a gateway for the site gets."""
        return [record.result for record in self.gateway(site).results()]


def eventually(condition: Callable[[], object], seconds: float = 30):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def graded(scan_id: str, grade: int = 0, **fields: object) -> Result:
    classes = RETINOPATHY.names
    usual = {
        "task": "retina",
        "status": "ok",
        "outcome": ["routine", "routine", "refer", "refer", "urgent"][grade],
        "label": classes[grade],
        "probabilities": {name: 0.8 if name == classes[grade] else 0.05 for name in classes},
        "grade": grade,
        "referable": grade >= 2,
        "referable_score": 0.9 if grade >= 2 else 0.15,
        "model": "densenet-rbf-0123456789ab",
        "runtime": "onnxruntime-cpu-fp32",
        "screened_at": datetime(2026, 3, 1, 8, 30, tzinfo=timezone.utc),
    }
    return Result(scan_id=scan_id, **usual | fields)


def ungraded(scan_id: str, **fields: object) -> Result:
    usual = {"task": "retina", "status": "ungradable", "outcome": "retake", "reason": "Too dark. Retake it."}
    return Result(scan_id=scan_id, model="densenet-rbf-0123456789ab", runtime="none", **usual | fields)


def read_of(scan_id: str, label: str, **fields: object) -> SecondRead:
    return SecondRead(scan_id=scan_id, label=label, **{"task": "retina", "reader": "grader 1"} | fields)


def batch_of(*contents: Result | SecondRead | Correction | StatusReport) -> Batch:
    kinds = {
        Result: ("result", result_to_proto),
        SecondRead: ("read", read_to_proto),
        Correction: ("correction", correction_to_proto),
        StatusReport: ("status", status_to_proto),
    }
    batch = Batch()
    for content in contents:
        field, convert = kinds[type(content)]
        batch.items.add(id=uuid.uuid4().hex, **{field: convert(content)})
    return batch


def deliver(device: Identity, batch: Batch) -> Receipt:
    with device.channel() as channel:
        return UplinkStub(channel).Deliver(batch, timeout=20)


def png(size=(64, 64), mode="RGB"):
    Image.effect_noise(size, 50).convert(mode).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def inert_bundle(
    head: bytes = b"head", backbone: bytes = b"backbone", sensitivity: float | None = 0.95
) -> Bundle:
    """A bundle that a hub can release, and no device can run. It requires a sensitivity of 0.9."""
    figures = {
        "data": "none",
        "scans": 30,
        "patients": 30,
        "refused": 0,
        "auc": 1,
        "specificity": 1,
        "kappa": 1,
    }
    manifest = Manifest(
        task="retina",
        name="inert",
        classes=["healthy", "diseased"],
        preparation={},
        check={},
        decision=Decision(required_sensitivity=0.9, threshold=0.5, preferences=[0, 0]),
        training={},
        evaluation=None if sensitivity is None else Evaluation(**figures, sensitivity=sensitivity),
    )
    return Bundle.build(manifest, {HEAD: head, BACKBONE: backbone, SELF_TEST: b"self-test"})
