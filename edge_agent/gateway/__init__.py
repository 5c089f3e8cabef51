"""A hospital's view of the hub: its sites' results and visits, and their second reads."""

from edge_agent.gateway.client import Gateway
from edge_agent.gateway.records import Erasure, Query, Record

__all__ = ["Erasure", "Gateway", "Query", "Record"]
