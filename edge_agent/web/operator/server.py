"""Where the page is served: on loopback, and once it has a login, on the network over TLS."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event

from edge_agent.desk import Desk
from edge_agent.errors import DiascreenError
from edge_agent.settings import AgentSettings
from edge_agent.web.operator.access import USUAL_PORT, certificate_file, logins_of
from edge_agent.web.operator.pages import OperatorPages
from edge_agent.web.serving import WebServer, ensure_certificate

TICK_SECONDS = 1.0


class OperatorServer:
    """`tell` is told the page's address. The first login, and the removal of the last, need no restart."""

    def __init__(self, home: Path, desk: Desk, settings: AgentSettings, tell: Callable[[str], None]) -> None:
        self._desk = desk
        self._logins = logins_of(home)
        self._certificate = certificate_file(home)
        self._host = str(settings.network_address)
        self._tell = tell
        self._protected = self._has_logins()
        try:
            self._server = self._bind(USUAL_PORT if settings.web_port is None else settings.web_port)
        except DiascreenError:
            if settings.web_port is not None:
                raise
            self._server = self._bind(0)  # a port that nobody asked for must not stop the screening

    def run(self, stop: Event) -> None:
        while True:
            over = Event()
            with ThreadPoolExecutor(1, "page") as pool:
                serving = pool.submit(self._server.run, over)
                try:
                    while self._protected == self._has_logins() and not serving.done():
                        if stop.wait(TICK_SECONDS):
                            break
                finally:
                    over.set()
            serving.result()
            if stop.is_set():
                return None
            self._protected = self._has_logins()
            try:
                self._server = self._bind(self._server.port)
            except DiascreenError as error:
                return self._tell(f"{error} Then restart the agent.")

    def _bind(self, port: int) -> WebServer:
        if self._protected:
            ensure_certificate(self._certificate)
        site = OperatorPages(self._desk, self._logins if self._protected else None).app()
        server = WebServer(site, port, self._certificate if self._protected else None, self._host)
        self._tell(server.url)
        return server

    def _has_logins(self) -> bool:
        with suppress(DiascreenError, OSError):
            return bool(self._logins.all())
        return True  # a file that cannot be read lets nobody in
