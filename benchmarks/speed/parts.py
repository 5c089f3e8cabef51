"""Running the benchmark's parts, and printing their tables.

A part is a module here whose `measure(run)` yields each `Row`, and any sentence to go below its table.
"""

import importlib
import multiprocessing
import os
import platform
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Annotated

import psutil
import typer

from benchmarks.speed.figures import FAILED, HEADER, Row, Run

ROOT = Path(__file__).parents[2]
PARTS = {  # module: title, and the seconds after which it is stopped
    "serving": ("A device against its peers", 900),
    "sizes": ("Tuning and the wire", 120),
    "training": ("Training", 300),
    "hub.ingest": ("The hub's ingest from 1,000 devices", 300),
    "hub.queries": ("The hub's queries at a million results", 300),
    "interfaces": ("Every task through every interface", 600),
}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(PARTS)}. Default: all.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Only show that it works.")] = False,
    model: Annotated[str, typer.Option(help="The retina bundle.")] = "retina",
) -> None:
    """Print Markdown tables. The exit code is 1 if a part failed; a missed target is no failure."""
    if unknown := set(parts or ()) - PARTS.keys():
        raise typer.BadParameter(f"there is no part {', '.join(unknown)}")
    data = Path(os.environ.get("DIASCREEN_DATA", ROOT.parent / "shared" / "data")).resolve()
    bundle = str(Path(model).resolve()) if Path(model).is_file() else model
    (build := ROOT / "build").mkdir(exist_ok=True)
    print(_machine() + (" A quick run: its figures mean nothing." if quick else ""))
    failed = False
    for part in parts or PARTS:
        title, seconds = PARTS[part]
        print(f"\n### {title}\n\n{HEADER}", flush=True)
        notes, started = [], time.monotonic()
        # Not in the system's temporary folder, which may be in memory, where a commit costs nothing.
        with tempfile.TemporaryDirectory(dir=build, prefix="speed-", ignore_cleanup_errors=True) as folder:
            try:
                for said in _apart(part, Run(Path(folder), bundle, data if data.is_dir() else None, quick)):
                    print(said, flush=True) if isinstance(said, Row) else notes.append(said)
            except (EOFError, TimeoutError) as error:
                how = f"stopped after {seconds} s" if isinstance(error, TimeoutError) else "it crashed"
                notes.append(f"{FAILED} ({how}), so figures are missing.")
        failed |= any(note.startswith(FAILED) for note in notes)
        print(*(f"\n{note}\n" for note in notes), sep="", end="", flush=True)
        print(f"[{part}: {time.monotonic() - started:.0f} s]", file=sys.stderr)
    raise typer.Exit(failed)


def _apart(part: str, run: Run) -> Iterator[Row | str]:
    """In a process group of its own, so that however it ends, it leaves nothing running."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_measure, args=(part, run, theirs))
    with theirs:
        process.start()
    assert process.pid
    deadline = time.monotonic() + PARTS[part][1]
    try:
        while ours.poll(max(deadline - time.monotonic(), 0)):
            if (said := ours.recv()) is None:
                return
            yield said
        raise TimeoutError
    finally:
        process.join(2)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _measure(part: str, run: Run, pipe: Connection) -> None:
    os.setsid()
    os.dup2(2, 1)  # stdout holds the tables alone
    for said in importlib.import_module(f"benchmarks.speed.{part}").measure(run):
        pipe.send(said)
    pipe.send(None)


def _machine() -> str:
    described = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in described if line.startswith("model name"))
    return (
        f"{next(names, platform.machine())}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}; "
        f"load average {os.getloadavg()[0]:.1f} at the start."
    )
