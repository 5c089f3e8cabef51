"""A server under test, as a tree of processes, and the clients that speak to it."""

import http.client
import json
import os
import socket
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import psutil

from edge_agent.wire.v1.inference_pb2 import ModelInferRequest
from edge_agent.wire.v1.inference_pb2_grpc import GRPCInferenceServiceStub

EDGE_AGENT = Path(sys.executable).with_name("edge-agent")
CALL_SECONDS = 120
START_SECONDS = 120

Send = Callable[[bytes], object]


class Memory(NamedTuple):
    """In MB."""

    distinct: float
    """A page that the tree's processes share counts once, whoever else shares it."""
    summed: float
    """Each process's resident size, added up."""


class Server:
    def __init__(self, folder: Path, command: Sequence[object], environment: Mapping[str, str] = {}) -> None:
        self._log = folder / "log"
        with self._log.open("wb") as log:
            self._process = psutil.Popen(
                list(map(str, command)),
                cwd=folder,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self._each(psutil.Process.kill)
        self._process.wait(START_SECONDS)

    def wait_for(self, condition: Callable[[], Any], pause: float = 0.1) -> Any:
        """Its first true value. A refused call counts as false."""
        deadline, last = time.monotonic() + START_SECONDS, None
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                if value := condition():
                    return value
            except (OSError, grpc.RpcError, http.client.HTTPException) as error:
                last = error
            time.sleep(pause)
        raise RuntimeError(f"The server did not get there ({last!r}):\n{self._log.read_text()[-3000:]}")

    def pause(self) -> None:
        """So that its polling takes nothing from the server whose turn it is."""
        self._each(psutil.Process.suspend)

    @contextmanager
    def awake(self) -> Iterator[None]:
        self._each(psutil.Process.resume)
        try:
            yield
        finally:
            self.pause()

    def cpu_seconds(self) -> float:
        return sum(self._each(lambda process: sum(process.cpu_times()[:4])))

    def memory(self) -> Memory:
        anonymous = summed = 0
        files: dict[str, int] = {}
        for totals, maps in self._each(lambda process: (_rollup(process.pid), process.memory_maps())):
            anonymous += totals["Pss_Anon:"] + totals["Pss_Shmem:"]
            summed += totals["Rss:"]
            for mapped in maps:
                files[mapped.path] = max(files.get(mapped.path, 0), mapped.rss - mapped.anonymous)
        return Memory((anonymous + sum(files.values())) / 1e6, summed / 1e6)

    def _each(self, action: Callable[[psutil.Process], Any]) -> list[Any]:
        done = []
        with suppress(psutil.NoSuchProcess):
            for process in [self._process, *self._process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess, ProcessLookupError, FileNotFoundError):
                    done.append(action(process))
        return done


def _rollup(pid: int) -> dict[str, int]:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:]
    return {name: 1024 * int(size) for name, size, _ in map(str.split, lines)}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start_agent(folder: Path, *flags: object, settings: str = "") -> Server:
    """Its home is `folder`/home."""
    (home := folder / "home").mkdir(parents=True, exist_ok=True)
    (home / "config.toml").write_text(settings)
    return Server(folder, [EDGE_AGENT, "run", "--home", home, "--web-port", 0, *flags])


def grpc_client(stack: ExitStack, port: int) -> Callable[..., list[dict[str, Any]]]:
    """Each call names a new patient, so that the agent keeps and commits each scan afresh."""
    options = [("grpc.max_receive_message_length", -1), ("grpc.initial_reconnect_backoff_ms", 100)]
    stub = GRPCInferenceServiceStub(stack.enter_context(grpc.insecure_channel(f"127.0.0.1:{port}", options)))

    def send(*files: bytes, task: str = "retina", named: bool = True) -> list[dict[str, Any]]:
        request = ModelInferRequest(model_name=task)
        if named:
            request.parameters["patient_id"].string_param = uuid.uuid4().hex
        request.inputs.add(name="scan", datatype="BYTES", shape=[len(files)]).contents.bytes_contents.extend(
            files
        )
        answer = stub.ModelInfer(request, timeout=CALL_SECONDS)
        return [json.loads(each) for each in answer.outputs[0].contents.bytes_contents]

    return send


def fetch(port: int, path: str) -> bytes:
    with closing(http.client.HTTPConnection("127.0.0.1", port, CALL_SECONDS)) as link:
        link.request("GET", path)
        return _body(link)


def _body(link: http.client.HTTPConnection) -> bytes:
    body = (answer := link.getresponse()).read()
    if answer.status != 200:
        raise http.client.HTTPException(f"{answer.status}: {body[:200]!r}")
    return body


def http_client(port: int) -> Send:
    """Each thread keeps its connection."""
    own = threading.local()

    def send(content: bytes) -> object:
        link = vars(own).pop("link", None) or http.client.HTTPConnection("127.0.0.1", port, CALL_SECONDS)
        link.request("POST", "/predict", content, {"Content-Type": "application/octet-stream"})
        body, own.link = _body(link), link
        return json.loads(body)

    return send
