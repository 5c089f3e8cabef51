"""The commands that run a hub and act on it. Each imports what it needs, so that `--help` is quick."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Literal

import typer

from edge_agent.cli.console import Home, Json, default_home, report, say

HOME = default_home("hub")


def hub(
    home: Home = HOME,
    host: Annotated[
        str | None, typer.Option(help="The name or address that clinics dial. At first: this machine only.")
    ] = None,
    grpc_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="At first 7443. 0 takes a free port.")
    ] = None,
    mqtt_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="At first 8883. 0 takes a free port.")
    ] = None,
    restored: Annotated[
        bool, typer.Option("--restored", help="Use once, after restoring a backup: devices then resend.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run the hub. The first start creates its keys and database; later ones keep its address."""
    from cloud_trainer.hub.home import Hub
    from cloud_trainer.hub.server import serve
    from cloud_trainer.hub.store.database import Endpoint

    def ready(endpoint: Endpoint) -> None:
        say(f"Hub ready at {endpoint.host}: gRPC on {endpoint.grpc_port}, MQTT on {endpoint.mqtt_port}.")
        if as_json:
            report([asdict(endpoint)], {}, as_json)

    with Hub(home, create=True, host=host, grpc_port=grpc_port, mqtt_port=mqtt_port) as state:
        serve(state, ready, restored=restored)


def invite(
    site: Annotated[list[str], typer.Option(help="The clinic. Repeat it for a gateway that serves several.")],
    role: Annotated[Literal["device", "gateway"], typer.Option(help="What will enrol.")] = "device",
    home: Home = HOME,
) -> None:
    """Print a token that enrols one device or gateway, within a week."""
    from cloud_trainer.hub import invites
    from cloud_trainer.hub.home import Hub

    with Hub(home) as state:
        print(invites.invite(state, site, role))


def release(
    bundle: Annotated[str, typer.Argument(help="A bundle file, or a task's name for its starter.")],
    site: Annotated[str | None, typer.Option(help="Release to this site, not to the fleet.")] = None,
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
    with Hub(home) as state:
        number = releases.publish(state, model, site, force=force).number
        if site and site not in invites.invited_sites(state):
            say(f"Warning: nothing has been invited to {site} yet. Check its spelling.")
    if problem := releases.shortfall(model.manifest):
        say(f"Warning: {problem}")
    row = {"number": number, "task": model.manifest.task, "site": site, "model": model.id}
    report([row], {"number": 6, "task": 11, "site": 16, "model": 0}, as_json)


COMMANDS: list[Callable[..., None]] = [hub, invite, release]
