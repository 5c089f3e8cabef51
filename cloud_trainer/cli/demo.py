"""`cloud-trainer demo`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.cli.console import NOT_A_DEVICE, Json, report, say

_RESULTS = {
    "site": 5,
    "uplink": 6,
    "patient_id": 10,
    "true_grade": 10,
    "grade": 5,
    "outcome": 7,
    "referable_score": 15,
    "model": 0,
}
_FIGURES = {"head": 6, "patients": 8, "sensitivity": 11, "specificity": 11, "model": 0}


def demo(
    data: Annotated[
        Path,
        typer.Option(envvar="DIASCREEN_DATA", help="Holds deepdrid/ and idrid/; else photos are painted."),
    ] = Path("../shared/data"),
    weights: Annotated[str | None, typer.Option(help="DenseNet's starting weights, as for `train`.")] = None,
    as_json: Json = False,
) -> None:
    """Run the whole loop on this machine: train, tune, export, release, screen, query, retrain."""
    from cloud_trainer.demo.loop import run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that what it started is stopped
    if weights and Path(weights).exists():
        weights = str(Path(weights).absolute())
    for rows, columns in zip(run_demo(data, weights, say), (_RESULTS, _FIGURES), strict=True):
        report(rows, columns, as_json)
    say(NOT_A_DEVICE)
