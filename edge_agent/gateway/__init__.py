"""A hospital's view of the hub: its sites' results, queried or followed."""

from edge_agent.gateway.client import Gateway, Record

__all__ = ["Gateway", "Record"]
