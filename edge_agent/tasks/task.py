"""The shape that every task has."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from edge_agent.decision import Classes
from edge_agent.runtime.onnx import Floats
from edge_agent.scans.photo import Pixels


@dataclass(frozen=True)
class Prepared:
    tensor: Floats
    """The backbone's input."""
    picture: Pixels
    """The same region as a person would look at it."""


class Task(Protocol):
    classes: ClassVar[Classes]

    def __init__(self, preparation: Mapping[str, Any], check: Mapping[str, Any]) -> None:
        """Take the settings that travel in the bundle."""

    def prepare(self, content: bytes) -> Prepared:
        """Raise `Rejected` if the scan does not open, and `Ungradable` if it fails the quality gate."""
