"""`cloud-trainer export`: a bundle's graphs, for use elsewhere."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from cloud_trainer.cli.models import Source
from edge_agent.cli.console import say
from edge_agent.files import write_atomically


def export(
    source: Source,
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder to write.")],
    kind: Annotated[Literal["onnx"], typer.Option("--format")] = "onnx",
) -> None:
    """Write a bundle's graphs and manifest, for use elsewhere."""
    from edge_agent.bundle import BACKBONE, HEAD, MANIFEST
    from edge_agent.screener import Screener

    bundle = Screener(source, kind).bundle
    for part in (BACKBONE, HEAD, MANIFEST):
        write_atomically(out / part, bundle.parts[part])
        say(f"Wrote {out / part}")
