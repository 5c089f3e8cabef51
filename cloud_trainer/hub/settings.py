"""The hub's settings: config.toml in its home."""

from typing import Annotated

from pydantic import Field

from edge_agent.config import Settings

Port = Annotated[int, Field(ge=0, le=65535)]


class HubSettings(Settings):
    """Devices hold the hub's address, so a part of it that is left out stays as at the last start."""

    host: Annotated[str, Field(pattern=r"^([\w.-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)$")] | None = None
    grpc_port: Port | None = None
    mqtt_port: Port | None = None
    web_port: Port | None = None
    """Without it, there is no dashboard."""
    broker: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    """The host of a Mosquitto, in place of the embedded broker. Devices dial it at `host` and `mqtt_port`."""
    broker_port: Annotated[int, Field(ge=1, le=65535)] = 8884
    """Mosquitto's listener for the hub."""
    database: str | None = None
    """An SQLAlchemy URL, in place of hub.db in the home."""
    parts: str | None = None
    """An fsspec URL, in place of parts/ in the home."""
    images: str | None = None
    """An fsspec URL for the images that sites share, in place of images/ in `parts` or the home."""
    canary_scans: Annotated[int, Field(ge=1)] = 50
    """A release is promoted once its canaries have graded this many scans with it."""
