"""`edge-agent predict`: grade files and folders, with no set-up."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from edge_agent.cli.console import NOT_A_DEVICE, Json, report, say
from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically


def predict(
    paths: Annotated[list[Path], typer.Argument(help="Files or folders.", readable=False)],
    model: Annotated[str | None, typer.Option(help="A bundle file. Default: the task's starter.")] = None,
    task: Annotated[str | None, typer.Option(help="Default: the bundle's, or retina.")] = None,
    heatmap: Annotated[
        Path | None, typer.Option(file_okay=False, help="Write each graded scan's heatmap to this folder.")
    ] = None,
    runtime: Annotated[
        Literal["auto", "onnx", "tensorrt"], typer.Option(help="auto uses TensorRT once its engine is built.")
    ] = "auto",
    as_json: Json = False,
) -> None:
    """Grade scans. Every input is reported; the exit code is 1 if any was rejected."""
    from edge_agent.scans import find_scans
    from edge_agent.screener import Screener

    screener = Screener(model or task or "retina", runtime)
    if task not in (None, screener.bundle.manifest.task):
        raise typer.BadParameter(f"that model is for {screener.bundle.manifest.task!r}", param_hint="--task")
    files = list(find_scans(paths))
    if not files:
        raise DiascreenError(f"There are no files in {', '.join(map(str, paths))}.")
    statuses = set()

    def rows() -> Iterator[dict[str, Any]]:
        for file, result in zip(files, screener.screen_all(files), strict=True):
            statuses.add(result.status)
            row = result.to_json()
            if heatmap and result.status == "ok":
                picture = heatmap / f"{file.stem[:48]}-{result.scan_id[:8]}.png"
                write_atomically(picture, screener.heatmap(file))
                row["heatmap"] = str(picture)
            yield row

    width = min(max(len(str(file)) for file in files), 80)
    columns = {"file": width, "status": 10, "outcome": 7, "grade": 5, "referable_score": 15, "reason": 0}
    report(rows(), columns, as_json)
    if not as_json:
        say(NOT_A_DEVICE)
    raise typer.Exit(1 if "rejected" in statuses else 0)
