"""Serving the dashboard beside the hub's other listeners."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from cloud_trainer.hub.dashboard.access import SharedLogins
from cloud_trainer.hub.dashboard.pages import Dashboard
from cloud_trainer.hub.home import Hub
from edge_agent.identity.tls import address
from edge_agent.web.serving import WebServer, ensure_certificate

log = logging.getLogger(__name__)


@contextmanager
def serving(hub: Hub, port: int, public_host: str | None) -> Iterator[None]:
    """With a `public_host`, on the network over TLS. Without one, on loopback."""
    certificate = hub.keys.dashboard_file if public_host else None
    if certificate:
        log.info(
            "The dashboard's certificate has the SHA-256 fingerprint %s", ensure_certificate(certificate)
        )
    server, stop = WebServer(Dashboard(hub).pages(), port, certificate), Event()
    log.info("Dashboard at %s", f"https://{address(public_host, server.port)}" if public_host else server.url)
    if not SharedLogins(hub.database).all():
        log.warning("Nobody can sign in to the dashboard yet. Run `cloud-trainer login NAME`.")
    thread = Thread(target=server.run, args=[stop], name="dashboard")
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(10)
