"""A server in a process of its own, which can be killed and started again."""

import signal
import subprocess
from contextlib import suppress
from threading import Thread

import psutil

from tests.fleet import eventually


class Server:
    """`ready` is what it prints once it is. `options` are Popen's."""

    def __init__(self, command, log, ready, **options):
        self.log, self.process = log, None
        self._command, self._ready, self._options = list(map(str, command)), ready, options

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(60)
            self.kill()

    @property
    def running(self):
        return self.process.poll() is None

    def start(self):
        self.log.touch()
        said = self.listen()
        # Through a pipe, so that its words are kept even while it can write no file.
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(self._command, **output, **self._options)
        Thread(target=self._keep, args=(self.process.stdout,), daemon=True).start()
        eventually(lambda: self._ready in said() or not self.running, 240)
        assert self.running, said()

    def listen(self):
        """A function that returns all that it has printed since now."""
        start = self.log.stat().st_size

        def said():
            with self.log.open("rb") as log:
                log.seek(start)
                return log.read().decode(errors="replace")

        return said

    def kill(self):
        """`kill -9` it and its children, as a power cut would. False if it was not running."""
        if not self.running:
            return False
        self.process.send_signal(signal.SIGSTOP)  # so that it starts no more of them
        children = psutil.Process(self.process.pid).children(recursive=True)
        for process in (*children, self.process):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        eventually(lambda: all(map(has_ended, children)), 60)
        return self.process.wait(60) == -signal.SIGKILL

    def _keep(self, output):
        with output, self.log.open("ab", buffering=0) as log:
            while piece := output.read1():
                log.write(piece)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
