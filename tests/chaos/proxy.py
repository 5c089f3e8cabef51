"""A loopback TCP proxy that can cut, lose, delay and slow what passes through it."""

import socket
import time
from collections import Counter
from contextlib import contextmanager, suppress
from threading import Lock, Thread

UP, DOWN = "up", "down"


class Listener:
    """Calls `serve` in a thread for each connection to `port`."""

    def __init__(self):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port = self._socket.getsockname()[1]

    def __enter__(self):
        Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        hang_up(self._socket)
        self._socket.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                Thread(target=self._serve, args=(self._socket.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError):
            self.serve(client)


class Proxy(Listener):
    def __init__(self, target):
        super().__init__()
        self.target = target
        """The port that new connections lead to. None turns them away."""
        self.losing = None
        """UP or DOWN: what goes that way vanishes, and neither end is told."""
        self.delay = 0.0
        self.bytes_a_second = None
        self.ration = None
        """A connection stalls once it has brought down this many bytes."""
        self.counts = Counter()
        self._open, self._lock = set(), Lock()

    def __exit__(self, *_):
        super().__exit__()
        self.cut()

    def cut(self):
        """End every connection, and say how many there were."""
        with self._lock:
            for ends in self._open:
                hang_up(*ends)
            return len(self._open)

    @contextmanager
    def set(self, **settings):
        """For a while, and with `counts` from zero."""
        usual = {name: getattr(self, name) for name in settings}
        self.counts = Counter()
        vars(self).update(settings)
        try:
            yield self.counts
        finally:
            vars(self).update(usual)
            if settings.keys() & {"target", "losing", "ration"}:  # TLS cannot go on after a gap
                self.cut()

    def serve(self, client):
        if not (target := self.target):
            self.counts["turned away"] += 1
            return
        with socket.create_connection(("127.0.0.1", target), 10) as server:
            server.settimeout(None)
            with self._lock:
                self._open.add((client, server))
            try:
                back = Thread(target=self._carry, args=(server, client, DOWN), daemon=True)
                back.start()
                if target == self.target:  # or it was changed while this connection was being made
                    self._carry(client, server, UP)
                hang_up(client, server)
                back.join(60)
            finally:
                with self._lock:
                    self._open.remove((client, server))

    def _carry(self, source, sink, way):
        carried = 0
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while piece := source.recv(1024 if self.bytes_a_second else 65536):
                if way == self.losing or (way == DOWN and carried >= (self.ration or float("inf"))):
                    self.counts["lost"] += len(piece)
                    continue
                if pause := self.delay + len(piece) / (self.bytes_a_second or float("inf")):
                    time.sleep(pause)
                    self.counts["delayed"] += len(piece)
                sink.sendall(piece)
                carried += len(piece)
        hang_up(source, sink)


def hang_up(*sockets):
    for one in sockets:
        with suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)
