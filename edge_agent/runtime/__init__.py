"""What runs a bundle's graphs."""

from edge_agent.runtime.model import Model

__all__ = ["Model"]
