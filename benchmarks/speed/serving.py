"""The daemon beside LitServe and MLServer: throughput, latency, memory, idle CPU and start-up."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from importlib.util import find_spec
from statistics import median
from typing import TypeVar

import numpy as np

from benchmarks.speed import stacks
from benchmarks.speed.figures import Row, Run, going_on, interleave
from benchmarks.speed.inputs import camera_photos
from benchmarks.speed.load import CLIENTS, drive, memory_during, throughput, until
from benchmarks.speed.peers import models
from benchmarks.speed.servers import EDGE_AGENT, Memory, free_port, grpc_client, start_agent
from benchmarks.speed.stacks import PEERS, SETTINGS_TRIED, Contender, Setting
from edge_agent import DiascreenError, Screener
from edge_agent.bundle import BACKBONE, BACKBONE_INT8
from edge_agent.footprint import CORES

T = TypeVar("T")

OURS, LOOP, LOOPS = "ours", "one loop", "a loop to each core"
SINGLE = "a peer that gives one scan every core"
RATE = "scans/s"


def measure(run: Run) -> Iterator[Row | str]:
    with ExitStack() as stack:
        race = _Race(run, stack)
        for step in (race.start_up, race.tune, race.throughputs, race.latencies, race.memories, race.soak):
            with going_on(race.notes):
                yield from step()
            while race.notes:
                yield race.notes.pop(0)


class _Race:
    def __init__(self, run: Run, stack: ExitStack) -> None:
        self._run, self._stack = run, stack
        self._rounds, self._seconds = (1, 0.3) if run.quick else (3, 2.0)
        self._photos, described = camera_photos(run.data)
        screener, self._runtime = self._screener()
        part = BACKBONE_INT8 if screener.model.runtime.endswith("int8") else BACKBONE
        (graph := run.folder / part).write_bytes(screener.bundle.parts[part])
        self._model = {"graph": str(graph), "size": screener.bundle.manifest.preparation["size"]}
        self.notes = [
            f"{described} The daemon ran {screener.bundle.id} on {screener.model.runtime}, and the peers "
            f"({', '.join(PEERS.values())}) its `{part}` on the CPU."
        ]
        self._field = {OURS: self._start_ours()}
        self._faster = ""

    def _screener(self) -> tuple[Screener, str]:
        """An engine is built now, and not while the daemon is timed."""
        if find_spec("tensorrt"):
            with suppress(DiascreenError):  # there is no GPU
                return Screener(
                    self._run.bundle, "tensorrt", self._run.folder / "home" / "engines"
                ), "tensorrt"
        return Screener(self._run.bundle, "onnx"), "onnx"

    def _start_ours(self) -> Contender:
        port, watched = free_port(), self._run.folder / "watched"
        watched.mkdir()
        flags = (
            "--model",
            self._run.bundle,
            "--runtime",
            self._runtime,
            "--watch",
            watched,
            "--grpc-port",
            port,
        )
        server = self._stack.enter_context(start_agent(self._run.folder, *flags))
        client = grpc_client(self._stack, port)

        def send(photo: bytes) -> bool:
            if (result := client(photo)[0])["status"] != "ok":  # or the model's work would be left out
                raise RuntimeError(f"A photo was not graded: {result['reason']}")
            return True

        server.wait_for(partial(send, self._photos[0]))
        throughput(send, self._photos, self._seconds / 2)
        return Contender(OURS, server, send)

    def start_up(self) -> Iterator[Row]:
        (photo := self._run.folder / "photo.jpg").write_bytes(self._photos[0])
        command, seconds = (
            [EDGE_AGENT, "predict", photo, "--model", self._run.bundle, "--runtime", "onnx"],
            [],
        )
        for _ in range(1 + 2 * self._rounds):
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True, timeout=60)
            seconds.append(time.perf_counter() - started)
        yield Row("`edge-agent predict` on one photo, from process start", "s", seconds, most=1)

    def tune(self) -> Iterator[Row]:
        """Meanwhile the daemon has nothing to do."""
        ours = self._field[OURS].server
        started, used = time.perf_counter(), ours.cpu_seconds()
        best: dict[str, Setting] = {}

        def enter(name: str, kind: str, settings: list[Setting]) -> None:
            with going_on(self.notes):
                best[name] = self._enter(name, kind, settings)

        for peer in PEERS:
            enter(peer, "pillow", SETTINGS_TRIED[peer])
        enter(
            "handed",
            "handed",
            [each for tried in SETTINGS_TRIED.values() for each in tried if each.workers >= CORES],
        )
        alone = Setting("LitServe", 1)
        enter("draft", "draft", [best.get("handed", alone)])
        enter(SINGLE, "pillow", [Setting("MLServer", 0)])
        enter("torch", "torch", list(dict.fromkeys([alone, best.get("LitServe", alone)])))
        share = (ours.cpu_seconds() - used) / (time.perf_counter() - started)
        ours.pause()
        yield Row("Idle CPU", "% of a core", [100 * share], most=1)

    def _enter(self, name: str, kind: str, settings: list[Setting]) -> Setting:
        """Start a peer at the fastest of some settings."""

        def warm(stack: ExitStack, setting: Setting) -> Contender:
            peer = stacks.start(stack, self._run.folder, setting, self._photos[0], kind=kind, **self._model)
            throughput(peer.send, self._photos, self._seconds / 5, 1 + setting.workers)
            return peer

        def rate(setting: Setting) -> float:
            with ExitStack() as stack:
                return throughput(warm(stack, setting).send, self._photos, 0.6 * self._seconds)

        def tell(rates: str) -> None:
            self.notes.append(f"Settings tried for `{kind}`, in {RATE}: {rates}.")

        settings = settings[-1:] if self._run.quick else settings
        best = stacks.fastest(settings, rate, tell) if len(settings) > 1 else settings[0]
        self._field[name] = warm(self._stack, best)
        self._field[name].server.pause()
        return best

    def _in_turn(self, names: list[str], trial: Callable[[Contender], T]) -> dict[str, Callable[[], T]]:
        def awake(contender: Contender) -> T:
            with contender.server.awake():
                return trial(contender)

        return {name: partial(awake, self._field[name]) for name in names if name in self._field}

    def throughputs(self) -> Iterator[Row]:
        rate = partial(throughput, photos=self._photos, seconds=self._seconds)
        trials = self._in_turn([name for name in self._field if name != SINGLE], lambda one: rate(one.send))
        for name, loops in ((LOOP, 1), (LOOPS, CORES)):
            bare = models.load("handed", threads=CORES // loops, **self._model)
            bare(self._photos[0])
            trials[name] = partial(rate, bare, clients=loops)
        rates = interleave(trials, self._rounds)
        *slower, self._faster = sorted(PEERS.keys() & rates, key=lambda peer: median(rates[peer]))
        for name, measure, target in (
            (self._faster, "Photos through gRPC, against the faster peer with the same ONNX file", 2),
            *((peer, "Against the other peer", None) for peer in slower),
            ("torch", "Against LitServe, Pillow and torch DenseNet-121", 5),
            ("handed", "Against a peer that is handed our preparation, less the gate", 1),
            ("draft", "Against that peer with Pillow's reduced decoding and a plain resize", None),
            (LOOP, "Against the bare decode and model call in a loop", 0.85),
            (LOOPS, "Against such loops side by side", None),
        ):
            if name in rates:
                named = self._field[name].name if name in self._field else name
                yield Row(measure, RATE, rates[OURS], rates[name], named, least_ratio=target)

    def latencies(self) -> Iterator[Row]:
        scans = 3 if self._run.quick else 100

        def timed(contender: Contender) -> list[float]:
            return drive(contender.send, self._photos, 1, lambda number: number < scans)

        taken = interleave(self._in_turn([OURS, self._faster, SINGLE], timed), self._rounds)
        peer = min(taken.keys() - {OURS}, key=lambda name: np.median(taken[name]))
        for measure, share in (("One scan's latency, median", 50), ("99th percentile", 99)):
            ours, theirs = (1000 * np.percentile(taken[name], share, axis=1) for name in (OURS, peer))
            yield Row(measure, "ms", ours.tolist(), theirs.tolist(), self._field[peer].name, most_ratio=0.5)

    def memories(self) -> Iterator[Row]:
        def peak(contender: Contender) -> Memory:
            load = partial(drive, contender.send, self._photos, CLIENTS, until(self._seconds / 2))
            return Memory(*map(max, zip(*memory_during(contender.server, load, 0.02), strict=True)))

        peaks = interleave(self._in_turn([OURS, *PEERS], peak), self._rounds)
        for kind, measure in enumerate(
            ("Peak memory, against the lighter peer", "As resident sizes added up")
        ):
            sizes = {name: [peak[kind] for peak in rounds] for name, rounds in peaks.items()}
            lighter = min(PEERS.keys() & sizes, key=lambda peer, sizes=sizes: median(sizes[peer]))
            yield Row(measure, "MB", sizes[OURS], sizes[lighter], self._field[lighter].name, most_ratio=0.5)

    def soak(self) -> Iterator[Row]:
        scans, ours = 30 if self._run.quick else 10_000, self._field[OURS]
        load = partial(drive, ours.send, self._photos, CLIENTS, lambda number: number < scans)
        with ours.server.awake():
            started, used = time.perf_counter(), ours.server.cpu_seconds()
            sizes = [memory.distinct for memory in memory_during(ours.server, load, self._seconds)]
            seconds, used = time.perf_counter() - started, ours.server.cpu_seconds() - used
        tenth = max(len(sizes) // 10, 1)
        first, last = sizes[:tenth], sizes[-tenth:]
        yield Row(
            f"Memory in the last tenth of {scans:,} scans", "MB", last, first, "first tenth", most_ratio=1.05
        )
        yield Row("Throughput over those scans", RATE, [scans / seconds])
        yield Row("The daemon's CPU time for each", "ms", [1000 * used / scans])
