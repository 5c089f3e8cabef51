"""The shape that every task has."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from edge_agent.decision import Classes
from edge_agent.runtime import Model
from edge_agent.runtime.onnx import Floats
from edge_agent.scans.pixels import Pixels


@dataclass(frozen=True)
class Reading:
    features: Floats
    """The head's input."""
    measurements: dict[str, float] | None = None
    note: str | None = None
    """What a reader of the result must know, such as which values were missing."""


class Readable(Protocol):
    """A scan that has been decoded. It holds only data, so that another process can make it."""

    @property
    def picture(self) -> Pixels:
        """As a person would look at it."""

    def read(self, model: Model) -> Reading:
        """May still raise `Ungradable`, for what only the backbone can see."""

    def explain(self, model: Model) -> bytes:
        """A PNG that lets a person check the result."""


class Task(Protocol):
    classes: ClassVar[Classes]

    def __init__(self, preparation: Mapping[str, Any], check: Mapping[str, Any]) -> None:
        """Take the settings that travel in the bundle."""

    def prepare(self, content: bytes) -> Readable:
        """Raise `Rejected` if the scan does not open, and `Ungradable` if it fails the quality gate."""
