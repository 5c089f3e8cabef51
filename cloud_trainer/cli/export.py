"""`cloud-trainer export`: a bundle's graphs, for use elsewhere."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from cloud_trainer.cli.models import Source
from edge_agent.cli.console import say


def export(
    source: Source,
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder to write.")],
    kind: Annotated[
        Literal["onnx", "tensorrt"],
        typer.Option("--format", help="tensorrt adds graphs made for it and, with a GPU, the engine."),
    ] = "onnx",
) -> None:
    """Write a bundle's graphs and manifest, for use elsewhere."""
    from edge_agent.bundle import Bundle
    from edge_agent.files import write_atomically
    from edge_agent.runtime.export import onnx_files, tensorrt_files
    from edge_agent.runtime.tensorrt.engines import NoTensorRT

    try:
        for name, content in (onnx_files if kind == "onnx" else tensorrt_files)(Bundle.open(source)):
            write_atomically(out / name, content)
            say(f"Wrote {out / name}")
    except NoTensorRT as missing:
        say(f"No engine was built; build it on the GPU that will run it. {missing}")
