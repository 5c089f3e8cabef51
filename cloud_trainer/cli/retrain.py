"""`cloud-trainer retrain`."""

import signal
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge_agent.cli.console import Home, Json, default_home, report, say
from edge_agent.cli.times import Since

if TYPE_CHECKING:
    from cloud_trainer.retraining.job import Outcome

HOME = default_home("hub")
_COLUMNS = {"site": 14, "task": 11, "outcome": 11, "release": 7, "reason": 0}


def retrain(
    site: Annotated[list[str] | None, typer.Option(help="Only this site. Repeat it for several.")] = None,
    group: Annotated[
        list[str] | None,
        typer.Option(metavar="SITE,SITE", help="Sites with one kind of camera, tuned together."),
    ] = None,
    task: Annotated[str | None, typer.Option(help="Only this task.")] = None,
    every: Annotated[
        float | None,
        typer.Option(min=0.001, max=8784, metavar="HOURS", help="Go on, with this long between rounds."),
    ] = None,
    canary: Annotated[
        float,
        typer.Option(
            min=0.001, max=1, metavar="SHARE", help="The share of devices that try a release first."
        ),
    ] = 0.2,
    since: Since = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    one_per_patient: Annotated[
        bool, typer.Option("--one-per-patient", help="Each scan with no patient ID is of another patient.")
    ] = False,
    backbone: Annotated[
        bool, typer.Option("--backbone", help="Fine-tune the backbone on shared images.")
    ] = False,
    recipe: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="With --backbone: settings, as for `train`."),
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="With --backbone. Default: 6.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="With --backbone: go on from the checkpoint.")
    ] = False,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Tune each site's head on its second reads. Release what proves better, and take back what is worse."""
    if backbone and every:
        raise typer.BadParameter("a backbone is trained once, not on a schedule", param_hint="--every")
    if not backbone and (recipe or epochs or resume):
        raise typer.BadParameter("--recipe, --epochs and --resume need --backbone")
    from cloud_trainer.hub.home import Hub
    from cloud_trainer.retraining import rounds
    from cloud_trainer.retraining.job import Job

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that copies of images are removed
    sites, groups = site or [], [tuple(name.strip() for name in names.split(",")) for names in group or []]
    reported = set()

    def rows(outcomes: Iterable["Outcome"]) -> Iterator[dict[str, Any]]:
        for outcome in outcomes:
            reported.add(outcome.outcome)
            yield asdict(outcome)
            if outcome.outcome == "held":
                say(f"To send it out: cloud-trainer approve {outcome.release}")

    with Hub(home) as hub:
        job_for = partial(Job, hub, seed=seed, canary=canary, since=since, one_per_patient=one_per_patient)
        work = partial(rounds.one_round, hub, task, sites, groups, job_for)
        if backbone:
            from cloud_trainer.retraining.backbone import retrain_backbone

            named = (*sites, *(name for names in groups for name in names))
            rounds.check_choice(hub, task, named)
            report(
                rows(retrain_backbone(job_for(task or "retina", named), recipe, epochs, resume)),
                _COLUMNS,
                as_json,
            )
        else:
            report(rows(rounds.repeat(every, work) if every else work()), _COLUMNS, as_json)
    if not reported:
        say("There are no second reads to learn from yet.")
    if "failed" in reported:
        raise typer.Exit(1)
