"""`cloud-trainer demo`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.cli.console import NOT_A_DEVICE, Json, report, say


def demo(
    data: Annotated[
        Path,
        typer.Option(envvar="DIASCREEN_DATA", help="Holds deepdrid/labels.csv; else photos are painted."),
    ] = Path("../shared/data"),
    weights: Annotated[str | None, typer.Option(help="DenseNet's starting weights, as for `train`.")] = None,
    as_json: Json = False,
) -> None:
    """Run the whole loop on this machine: train, tune, export, release, screen, query."""
    from cloud_trainer.demo.loop import run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that what it started is stopped
    if weights and Path(weights).exists():
        weights = str(Path(weights).absolute())
    columns = {"site": 5, "uplink": 6, "patient_id": 10, "true_grade": 10, "grade": 5, "outcome": 7}
    report(run_demo(data, weights, say), columns | {"referable_score": 15, "model": 0}, as_json)
    say(NOT_A_DEVICE)
