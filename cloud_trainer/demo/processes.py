"""Running the product's own commands, as a user would, and stopping all that was started."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from edge_agent.errors import DiascreenError

T = TypeVar("T")

_MODULES = {
    "cloud-trainer": "cloud_trainer.cli.main",
    "edge-agent": "edge_agent.cli.agent",
    "hospital-gateway": "edge_agent.cli.gateway",
}
_COMMAND_SECONDS = 900
_WAIT_SECONDS = 120


class Shell:
    """Commands run in `folder`. Each is shown through `tell` unless it is quiet."""

    def __init__(self, folder: Path, tell: Callable[[str], None]) -> None:
        self.folder, self.tell = folder, tell
        self._running: list[tuple[subprocess.Popen[bytes], Path]] = []

    def __enter__(self) -> "Shell":
        return self

    def __exit__(self, *_: object) -> None:
        for process, _log in reversed(self._running):
            process.terminate()
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()

    def run(self, *words: str | Path, quiet: bool = False) -> str:
        """What the command prints on stdout."""
        done = subprocess.run(
            self._command(words, quiet),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            text=True,
            timeout=_COMMAND_SECONDS,
        )
        if done.returncode:
            raise DiascreenError(f"`{words[0]} {words[1]}` failed, as it says above.")
        return done.stdout.rstrip()

    def query(self, *words: str | Path, quiet: bool = True) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.run(*words, "--json", quiet=quiet).splitlines()]

    def start(self, *words: str | Path) -> Path:
        """Start a server, and return its log."""
        log = self.folder / f"{len(self._running)}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(self._command(words), cwd=self.folder, stdout=file, stderr=file)
        self._running.append((process, log))
        return log

    def wait_for(self, what: str, condition: Callable[[], T]) -> T:
        deadline = time.monotonic() + _WAIT_SECONDS
        while not (value := condition()):
            for process, log in self._running:
                if process.poll() is not None:
                    raise DiascreenError(f"A process ended while waiting for {what}:\n{log.read_text()}")
            if time.monotonic() > deadline:
                raise DiascreenError(f"Gave up waiting for {what} after {_WAIT_SECONDS} s.")
            time.sleep(0.5)
        return value

    def _command(self, words: tuple[str | Path, ...], quiet: bool = False) -> list[str]:
        program, *arguments = map(str, words)
        if not quiet:
            self.tell(f"$ {shlex.join([program, *(a if len(a) < 300 else 'TOKEN' for a in arguments)])}")
        # By module, so that the demo works whether or not its environment is on the PATH.
        launch = f"import sys, {_MODULES[program]} as cli; sys.argv[0] = {program!r}; cli.main()"
        return [sys.executable, "-c", launch, *arguments]
