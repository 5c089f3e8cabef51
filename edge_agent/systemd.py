"""Telling systemd how the agent stands, as sd_notify(3) describes. Outside a service this does nothing."""

import os
import socket
from contextlib import suppress


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.settimeout(1)
            link.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
