"""`cloud-trainer reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from cloud_trainer import reproduce as experiments
from edge_agent.cli.console import Json, report, say

_NAMES = ", ".join(experiments.EXPERIMENTS)


def reproduce(
    name: Annotated[str, typer.Argument(help=f"One of {_NAMES}.")],
    quick: Annotated[bool, typer.Option("--quick", help="A small run, which proves no claim.")] = False,
    data: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="The folder of downloaded data sets.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, max=1000, help="How many runs.", show_default="the experiment's own")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            file_okay=False, help="Where to write the report and plots.", show_default="claims/NAME"
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Run one of the papers' experiments, and print each claim beside what was measured and a control."""
    if name not in experiments.EXPERIMENTS:
        raise typer.BadParameter(f"choose from {_NAMES}", param_hint="NAME")
    from cloud_trainer.reproduce.report import Trial

    out = out or Path("claims", f"{name}-quick" if quick else name)
    found = experiments.reproduce(name, Trial(out, data, quick, seeds))
    if as_json:
        report(found.records(), {}, as_json)
    else:
        print(found.markdown())
    if quick:
        say("This was a quick run: its figures and verdicts say nothing of the papers.")
    say(f"The report and plots are in {out}.")
