"""Who a device or a gateway is: its token, its enrolment, and its links to the hub."""

from edge_agent.identity.credentials import Identity, Role
from edge_agent.identity.enrolment import enroll
from edge_agent.identity.renewal import keep_renewed
from edge_agent.identity.tls import HUB_NAME

__all__ = ["HUB_NAME", "Identity", "Role", "enroll", "keep_renewed"]
