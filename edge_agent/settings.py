"""The agent's settings: HOME/config.toml. docs/clinic.md describes each."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from edge_agent.config import Settings, load_settings

_TITLE = r"[!-?A-\[\]-~](?:[ -?A-\[\]-~]{0,14}[!-?A-\[\]-~])?"  # 1 to 16 of ASCII, without @ and backslash


class Caller(NamedTuple):
    """Who may send DICOM from the network."""

    title: str | None
    network: ipaddress.IPv4Network

    @classmethod
    def parse(cls, text: str) -> "Caller":
        if found := re.fullmatch(rf"(?:({_TITLE})@)?([\d./]+)", text):
            return cls(found[1], ipaddress.IPv4Network(found[2], strict=False))
        raise ValueError("a caller is ADDRESS or TITLE@ADDRESS, as in CAMERA@192.168.1.20 or 192.168.1.0/24")


class Archive(NamedTuple):
    """Where reports go."""

    title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Archive":
        found = re.fullmatch(rf"({_TITLE})@([\w.-]+):(\d{{1,5}})", text)
        if found and 0 < int(found[3]) < 2**16:
            return cls(found[1], found[2], int(found[3]))
        raise ValueError("a PACS is TITLE@HOST:PORT, as in ARCHIVE@192.168.1.5:104")


def _title(text: str) -> str:
    if not re.fullmatch(_TITLE, text):
        raise ValueError("an AE title is 1 to 16 ASCII characters, with no @ or backslash")
    return text


Text = Annotated[str, Field(min_length=1)]
Port = Annotated[int, Field(ge=0, le=65535, strict=True)]


class AgentSettings(Settings):
    watch: Text | None = None
    pattern: Text | None = None
    uplink: Literal["mqtt", "grpc"] = "mqtt"
    model: Annotated[list[Text], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)] = Field(
        []
    )
    runtime: Literal["auto", "onnx", "onnx-fp32", "tensorrt"] = "auto"
    dicom_port: Port | None = None
    grpc_port: Port | None = None
    web_port: Port | None = None
    dicom_title: Annotated[str, AfterValidator(_title)] = "DIASCREEN"
    dicom_callers: list[Annotated[str, AfterValidator(lambda text: Caller.parse(text) and text)]] = Field([])
    pacs: Annotated[str, AfterValidator(lambda text: Archive.parse(text) and text)] | None = None
    network_address: ipaddress.IPv4Address = ipaddress.IPv4Address("0.0.0.0")
    review_share: Annotated[float, Field(ge=0, le=1)] = 0.1
    share_images: Annotated[bool, Field(strict=True)] = False
    settle_seconds: Annotated[float, Field(gt=0)] = 1.0
    patience_seconds: Annotated[float, Field(ge=0)] = 15.0
    keep_acknowledged_days: Annotated[float, Field(gt=0)] = 30.0
    keep_photos_gb: Annotated[float, Field(ge=0)] = 10.0
    keep_results: Annotated[int, Field(ge=1)] = 200_000


def agent_settings(home: Path, **flags: object) -> AgentSettings:
    return load_settings(AgentSettings, home / "config.toml", **flags)
