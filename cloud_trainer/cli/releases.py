"""The commands that send a model to clinics, and take it back."""

import getpass
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_agent.cli.console import Home, Json, default_home, report, say

if TYPE_CHECKING:
    from cloud_trainer.hub.home import Hub
    from edge_agent.bundle.signature import Release

HOME = default_home("hub")
Number = Annotated[int, typer.Argument(help="The release, as `releases` numbers it.")]
_COLUMNS = {"number": 6, "task": 11, "site": 14, "state": 11, "model": 37, "reason": 0}


def release(
    bundle: Annotated[str, typer.Argument(help="A bundle file, or a task's name for its starter.")],
    site: Annotated[str | None, typer.Option(help="Release to this site, not to the fleet.")] = None,
    canary: Annotated[
        float, typer.Option(min=0, max=1, metavar="SHARE", help="Try it on this share of devices first.")
    ] = 1.0,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it was never evaluated, or misses its sensitivity.")
    ] = False,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Sign a bundle. Devices fetch it, verify it, test it and switch to it."""
    from cloud_trainer.hub import invites, releases
    from cloud_trainer.hub.home import Hub
    from edge_agent.bundle import Bundle

    model = Bundle.open(bundle)
    evaluation = model.manifest.evaluation
    provenance = {"training": model.manifest.training, "figures": evaluation and evaluation.model_dump()}
    with Hub(home) as hub:
        _show(
            hub,
            releases.publish(hub, model, site, force=force, canary=canary, provenance=provenance),
            as_json,
        )
        if site and site not in invites.invited_sites(hub):
            say(f"Warning: nothing has been invited to {site} yet. Check its spelling.")
    if problem := releases.shortfall(model.manifest):
        say(f"Warning: {problem}")


def releases(
    task: Annotated[str | None, typer.Option(help="Only this task's.")] = None,
    site: Annotated[str | None, typer.Option(help="Only this site's, and the fleet's.")] = None,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Print every release, oldest first: its state, and what devices reported of it."""
    from cloud_trainer.hub.home import Hub
    from cloud_trainer.hub.releases import history

    with Hub(home) as hub:
        entries = history(hub, task, site)
    rows = [entry.to_json() | {"devices": entry.summary} for entry in entries]
    report(rows, _COLUMNS | {"reason": 40, "devices": 0}, as_json)


def approve(
    number: Number,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who decides.", show_default="your login")
    ] = None,
    decline: Annotated[bool, typer.Option("--decline", help="Turn it down instead.")] = False,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Send out a release that waits for a person."""
    from cloud_trainer.hub import releases
    from cloud_trainer.hub.home import Hub

    decide = releases.decline if decline else releases.approve
    with Hub(home) as hub:
        _show(hub, decide(hub, number, by or getpass.getuser()), as_json)


def promote(number: Number, home: Home = HOME, as_json: Json = False) -> None:
    """Send a release that is on canaries to the other devices now."""
    from cloud_trainer.hub import releases
    from cloud_trainer.hub.home import Hub

    with Hub(home) as hub:
        _show(hub, releases.promote(hub, number), as_json)


def rollback(
    task: Annotated[str, typer.Option(help="Whose model goes back.")] = "retina",
    site: Annotated[str | None, typer.Option(help="Take back this site's model, not the fleet's.")] = None,
    reason: Annotated[str, typer.Option(help="For the record.")] = "Rolled back by hand.",
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Undo the last release. Run it again to go back further."""
    from cloud_trainer.hub import releases
    from cloud_trainer.hub.home import Hub

    with Hub(home) as hub:
        _show(hub, releases.rollback(hub, task, site, reason), as_json)


def pack(
    file: Annotated[Path, typer.Argument(help="The file to create.")],
    site: Annotated[str, typer.Option(help="The device's site.")],
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Save a site's signed releases to a file, for `edge-agent install` on a device with no link."""
    from cloud_trainer.hub import releases
    from cloud_trainer.hub.home import Hub

    with Hub(home) as hub:
        packed = releases.pack(hub, site, file)
    report(
        (one.model_dump(exclude={"parts", "format"}) for one in packed),
        {"number": 6, "task": 11, "site": 0},
        as_json,
    )


def _show(hub: "Hub", release: "Release", as_json: bool) -> None:
    from cloud_trainer.hub.releases import history

    entries = history(hub, release.task)
    report([entry.to_json() for entry in entries if entry.number == release.number], _COLUMNS, as_json)
    own = sorted(entry.site for entry in entries if entry.state == "live" and entry.site and entry.model)
    if own and not release.site:
        say(f"These sites keep a release of their own: {', '.join(own)}. Use --site to change it.")


COMMANDS: list[Callable[..., None]] = [release, releases, approve, promote, rollback, pack]
