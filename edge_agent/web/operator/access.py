"""Where a home keeps what opens its page to the network."""

from pathlib import Path

from edge_agent.web.logins import Logins

USUAL_PORT = 8420


def logins_of(home: Path) -> Logins:
    return Logins(home / "web" / "logins.json")


def certificate_file(home: Path) -> Path:
    return home / "web" / "certificate.pem"
