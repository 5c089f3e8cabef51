"""Checks of a device, each with its remedy. They change nothing, and may run beside the agent."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import grpc

from edge_agent.errors import DiascreenError
from edge_agent.identity import Identity
from edge_agent.identity.tls import explain_failure
from edge_agent.screener import Screener
from edge_agent.settings import AgentSettings, Archive, agent_settings
from edge_agent.status import DeviceStatus, device_status
from edge_agent.store.photos import FULL, RESERVE_BYTES
from edge_agent.updates import Models
from edge_agent.uplink.sender import CONNECTED
from edge_agent.visits import EARLIEST
from edge_agent.wire.v1.uplink_pb2 import Batch
from edge_agent.wire.v1.uplink_pb2_grpc import UplinkStub

JETSON = Path("/etc/nv_tegra_release")
HUB_SECONDS = 10
LOW_BYTES = 2 * 10**9
LOW_DAYS = 14

State = Literal["ok", "warning", "failed"]
_Verdict = tuple[State, str]
_NOT_ENROLLED: _Verdict = ("warning", "Not enrolled, so results stay here. Run `edge-agent enroll TOKEN`.")


@dataclass(frozen=True)
class Finding:
    check: str
    state: State
    detail: str
    """Unless the state is ok, this ends with the remedy."""


def examine(home: Path) -> list[Finding]:
    try:
        device = _Device(home, agent_settings(home))
    except (DiascreenError, OSError) as error:
        return [Finding("settings", "failed", str(error))]
    checks = [device.agent, device.model, device.runtime, device.disk, device.clock, device.certificate]
    checks += [device.hub, *([device.folder] if device.settings.watch else [])]
    return [_run(check) for check in [*checks, *([device.pacs] if device.settings.pacs else [])]]


def _run(check: Callable[[], _Verdict]) -> Finding:
    try:
        return Finding(check.__name__, *check())
    except (DiascreenError, OSError) as error:
        return Finding(check.__name__, "failed", str(error))


@dataclass
class _Device:
    home: Path
    settings: AgentSettings

    @cached_property
    def status(self) -> DeviceStatus:
        return device_status(self.home)

    @cached_property
    def screeners(self) -> list[Screener]:
        """The main task's first. On the CPU, so that a check never starts to build an engine."""
        identity = Identity.find(self.home)
        models = Models(self.home, lambda: identity, self.settings.model)
        bundles = [model.bundle() for model in dict.fromkeys([models.main, *models.each.values()])]
        return [Screener(bundle, "onnx") for bundle in bundles if bundle]

    def agent(self) -> _Verdict:
        if self.status.running:
            return "ok", f"Running. Its page: {self.status.page}"
        return "warning", "Not running. Start its service, or `edge-agent run`."

    def model(self) -> _Verdict:
        return "ok", f"Each passes its self-test: {', '.join(each.bundle.id for each in self.screeners)}."

    def runtime(self) -> _Verdict:
        wanted, in_use = self.settings.runtime, self.status.runtime or self.screeners[0].model.runtime
        if wanted == "onnx" or "tensorrt" in in_use:
            return "ok", in_use
        if wanted == "auto" and not (JETSON.exists() or find_spec("tensorrt")):
            return "ok", f"{in_use}, as TensorRT is not installed."
        from edge_agent.runtime.tensorrt.engines import Engines

        try:
            Engines(b"", self.home / "engines", lambda graph: None)
        except DiascreenError as error:
            return "failed" if wanted == "tensorrt" else "warning", str(error)
        if self.status.running:
            return "warning", f"{in_use}. An engine takes minutes to build; after that, read the agent's log."
        return "ok", "TensorRT and a GPU are there."

    def disk(self) -> _Verdict:
        folder = next(each for each in (self.home, *self.home.absolute().parents) if each.exists())
        free = shutil.disk_usage(folder).free
        if not os.access(folder, os.W_OK):
            return "failed", f"{folder} cannot be written. Run as the agent's user, or mend its permissions."
        if free < RESERVE_BYTES:
            return "failed", FULL
        if self.status.disk not in (None, "ok"):
            return "warning", str(self.status.disk)
        if free < LOW_BYTES:
            return "warning", f"Only {free / 1e9:.1f} GB is free. Free some space, or lower keep_photos_gb."
        return "ok", f"{free / 1e9:.0f} GB is free."

    def clock(self) -> _Verdict:
        now, identity = datetime.now().astimezone(), Identity.find(self.home)
        if now < (identity.certificate.not_valid_before_utc if identity else EARLIEST):
            return "failed", f"It says {now:%Y-%m-%d}, which is past. Set it with `timedatectl set-time`."
        return "ok", f"It says {now:%Y-%m-%d %H:%M %Z}. Visits are grouped by that day."

    def certificate(self) -> _Verdict:
        if not (identity := Identity.find(self.home)):
            return _NOT_ENROLLED
        identity.check_dates()
        ends = identity.certificate.not_valid_after_utc
        if (ends - datetime.now(timezone.utc)).days < LOW_DAYS:
            return (
                "warning",
                f"It expires on {ends:%Y-%m-%d}. Let the agent reach the hub, and it is renewed.",
            )
        return "ok", f"Valid until {ends:%Y-%m-%d}."

    def hub(self) -> _Verdict:
        if not (identity := Identity.find(self.home)):
            return _NOT_ENROLLED
        # Over gRPC, because a second MQTT session under this name would end the agent's.
        with identity.channel() as channel:
            try:
                UplinkStub(channel).Deliver(Batch(), timeout=HUB_SECONDS)
            except grpc.RpcError as error:
                raise explain_failure(error, identity.address) from error
        if self.status.running and self.status.link != CONNECTED:
            return "warning", f"It answers, but the agent's link is not up: {self.status.link}"
        if self.status.refused:
            return "warning", f"It refused {self.status.refused} item(s). The agent's log says why."
        return "ok", f"It answers at {identity.address}. {self.status.pending} item(s) wait."

    def folder(self) -> _Verdict:
        folder = Path(str(self.settings.watch)).expanduser()
        if folder.is_dir() and os.access(folder, os.R_OK | os.X_OK):
            return "ok", f"{folder} can be read."
        return "failed", f"{folder} cannot be read. Mount the share, or mend its permissions."

    def pacs(self) -> _Verdict:
        from edge_agent.pacs.sender import associate

        with associate(Archive.parse(str(self.settings.pacs)), self.settings.dicom_title):
            return "ok", f"It accepts reports. {self.status.pending_reports} wait."
