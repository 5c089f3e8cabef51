"""All that runs in a clinic: screening, the device's daemon and the hospital gateway."""

import os
from typing import TYPE_CHECKING, Any

from edge_agent.errors import DiascreenError
from edge_agent.result import Result, Subject

if TYPE_CHECKING:
    from edge_agent.screener import Screener

__all__ = ["DiascreenError", "Result", "Screener", "Subject"]

# ONNX Runtime reports to its maker unless this is set when it is imported. Its own switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> Any:
    # The hub and the gateway import this package too, and need neither OpenCV nor ONNX Runtime.
    if name == "Screener":
        from edge_agent.screener import Screener

        return Screener
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
