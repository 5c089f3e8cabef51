"""The peers: each in an environment of its own, and at the settings under which it is fastest."""

import json
import site
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed.peers.models import SETTINGS
from benchmarks.speed.servers import Send, Server, fetch, free_port, grpc_client, http_client
from edge_agent.footprint import CORES

PEERS = {"LitServe": "litserve==0.2.19", "MLServer": "mlserver==1.7.1 uvloop<0.22"}
"""With a later uvloop, MLServer's workers do not start."""
WORTH_A_WORKER = 1.03
"""A later setting must be this much faster, or chance would burden a peer with a worker's memory."""

_CODE = Path(__file__).with_name("peers")
_BUILD = Path(__file__).parents[2] / "build" / "peers"


@dataclass(frozen=True)
class Setting:
    peer: str
    workers: int
    """0 runs MLServer's model in its own process."""
    fast_queue: bool = False

    def __str__(self) -> str:
        return f"{self.peer}, {self.workers} worker(s){', fast queue' if self.fast_queue else ''}"


SETTINGS_TRIED = {
    "LitServe": [
        Setting("LitServe", 1),
        Setting("LitServe", CORES),
        Setting("LitServe", CORES, fast_queue=True),
        Setting("LitServe", CORES + 1),
    ],
    "MLServer": [Setting("MLServer", workers) for workers in (0, CORES, CORES + 1)],
}


@dataclass(frozen=True)
class Contender:
    name: str
    server: Server
    send: Send


def install(peer: str) -> Path:
    """Its environment's `bin`. It gets our own versions of the libraries that do the work."""
    wanted = [
        *PEERS[peer].split(),
        *(f"{name}=={version(name)}" for name in ("numpy", "onnxruntime", "pillow")),
    ]
    folder = _BUILD / peer.lower()
    if not ((done := folder / "installed").exists() and done.read_text() == " ".join(wanted)):
        subprocess.run(
            [sys.executable, "-m", "venv", "--clear", "--without-pip", folder], check=True, timeout=600
        )
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", "-qq"]
        subprocess.run([*pip, *wanted], check=True, timeout=600)
        done.write_text(" ".join(wanted))
    return folder / "bin"


def start(stack: ExitStack, scratch: Path, setting: Setting, photo: bytes, **model: object) -> Contender:
    """`model` is as for `peers.models.load`. Returns once it has answered."""
    folder, port, programs = Path(tempfile.mkdtemp(dir=scratch)), free_port(), install(setting.peer)
    threads = max(CORES // max(setting.workers, 1), 1)
    # torch and our preparation come from this environment. The others never see it, or pay for it.
    packages = site.getsitepackages() if model["kind"] in ("torch", "handed") else []
    given = {**model, **vars(setting), "port": port, "threads": threads, "packages": packages}
    environment = {SETTINGS: json.dumps(given), "PYTHONPATH": str(_CODE), "OPENBLAS_NUM_THREADS": "1"}
    environment |= {"OMP_NUM_THREADS": str(threads), "ORT_DISABLE_TELEMETRY": "1"}
    send: Send
    if setting.peer == "LitServe":
        command, send = [programs / "python", _CODE / "on_litserve.py"], http_client(port)
    else:
        listening = {"host": "127.0.0.1", "grpc_port": port, "http_port": free_port()}
        lean = {"debug": False, "metrics_endpoint": None, "parallel_workers": setting.workers}
        (folder / "settings.json").write_text(json.dumps(listening | lean))
        named = {"name": "retina", "implementation": "on_mlserver.Photos"}
        (folder / "model-settings.json").write_text(json.dumps(named))
        command, send = [programs / "mlserver", "start", folder], grpc_client(stack, port)
    server = stack.enter_context(Server(folder, command, environment))
    if setting.peer == "LitServe":  # it answers as soon as its first worker does
        server.wait_for(lambda: fetch(port, "/health"))
    server.wait_for(lambda: send(photo))
    return Contender(str(setting), server, send)


def fastest(
    settings: list[Setting], rate: Callable[[Setting], float], tell: Callable[[str], None]
) -> Setting:
    rates = {}
    for setting in settings:
        try:
            rates[setting] = rate(setting)
        except Exception as error:  # one setting that fails must not cost the peer its others
            print(f"{setting} failed: {error}", file=sys.stderr)
    tell("; ".join(f"{each}: {f'{rates[each]:.1f}' if each in rates else 'failed'}" for each in settings))
    return next(setting for setting in rates if rates[setting] * WORTH_A_WORKER >= max(rates.values()))
