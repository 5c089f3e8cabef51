"""`edge-agent predict`: grade files and folders, with no set-up."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from edge_agent.cli.console import NOT_A_DEVICE, Json, report, say
from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically

Runtime = Literal["auto", "onnx", "onnx-fp32", "tensorrt"]


def predict(
    paths: Annotated[list[Path], typer.Argument(help="Files or folders.", readable=False)],
    model: Annotated[str | None, typer.Option(help="A bundle file. Default: the task's starter.")] = None,
    task: Annotated[
        str | None,
        typer.Option(help="retina, ecg, cardiac-mri or heart-risk. Default: the bundle's, or retina."),
    ] = None,
    heatmap: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="Write each graded scan's heatmap or contours to this folder."),
    ] = None,
    runtime: Annotated[Runtime, typer.Option(help="auto uses TensorRT once its engine is built.")] = "auto",
    as_json: Json = False,
) -> None:
    """Grade scans. Every input is reported; the exit code is 1 if any was rejected."""
    from edge_agent.scans import find_scans
    from edge_agent.screener import Screener
    from edge_agent.tasks import TASKS

    screener = Screener(model or task or "retina", runtime)
    if task not in (None, screener.bundle.manifest.task):
        raise typer.BadParameter(f"that model is for {screener.bundle.manifest.task!r}", param_hint="--task")
    scans = list(screener.scans(find_scans(paths)))
    if not scans:
        raise DiascreenError(f"There are no files in {', '.join(map(str, paths))}.")
    statuses = set()

    def rows() -> Iterator[dict[str, Any]]:
        for scan, result in zip(scans, screener.screen_all(scans), strict=True):
            statuses.add(result.status)
            row = result.to_json()
            if heatmap and result.status == "ok":
                picture = heatmap / f"{Path(str(scan.sources[0])).stem[:48]}-{result.scan_id[:8]}.png"
                write_atomically(picture, screener.heatmap(scan))
                row["heatmap"] = str(picture)
            yield row

    width = min(max(len(str(scan)) for scan in scans), 80)
    classes = screener.task.classes
    finding = {"grade": 5} if classes.ordinal else {"label": max(map(len, classes.names))}
    report(
        rows(),
        {"file": width, "status": 10, "outcome": 7, **finding, "referable_score": 15, "reason": 0},
        as_json,
    )
    if caveat := TASKS[screener.bundle.manifest.task].caveat:
        say(caveat)
    if not as_json:
        say(NOT_A_DEVICE)
    raise typer.Exit(1 if "rejected" in statuses else 0)
