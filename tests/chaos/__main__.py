"""Send scans through a fleet while every kind of fault strikes it, and check that none is lost."""

import argparse
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

from cloud_trainer.demo.synthetic import paint_clinic
from tests.chaos.cluster import FAKETIME
from tests.chaos.launch import CREDULOUS
from tests.chaos.run import run
from tests.commands import command
from tests.conftest import TINY


def train_tiny_model(folder):
    recipe, model = folder / "recipe.toml", folder / "tiny.bundle"
    recipe.write_text("".join(f"{name} = {value!r}\n" for name, value in TINY.items()))
    command("cloud-trainer", "train", paint_clinic(folder / "clinic", 40), "--recipe", recipe, "--out", model)
    return model


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--scans", type=int, default=10_000, help="at least this many (default: 10000)")
    parser.add_argument("--seed", type=int, default=0, help="orders the faults, and picks their victims")
    parser.add_argument("--embedded", action="store_true", help="use the hub's own broker and SQLite")
    parser.add_argument("--model", type=Path, help="a retina bundle (default: train a tiny one)")
    parser.add_argument("--break-acknowledgement", action="store_true", help="the run should then fail")
    options = parser.parse_args()
    if not FAKETIME:
        parser.error("libfaketime is not installed. Install the packages in .ci/packages.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no process is left behind

    folder, say = Path(tempfile.mkdtemp(prefix="diascreen-chaos-")), partial(print, flush=True)
    say(f"Seed {options.seed}. Homes and logs are in {folder}, and stay there after a failure.")
    model = options.model.resolve() if options.model else train_tiny_model(folder)
    markers = [CREDULOUS] * options.break_acknowledgement
    report = run(
        folder, model, options.scans, options.seed, embedded=options.embedded, markers=markers, say=say
    )
    if report.problems:
        sys.exit("\n".join(["FAILED", *report.problems]))
    shutil.rmtree(folder)
    say(
        f"Passed. All {len(report.struck)} faults struck. Each of {report.scans} scans is at the hub once, "
        "the gateway missed none, and every device runs the last release."
    )


main()
