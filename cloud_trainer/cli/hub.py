"""The commands that run a hub and act on it. Each imports what it needs, so that `--help` is quick."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from edge_agent.cli.console import Home, Json, ask_password, default_home, report, say
from edge_agent.cli.times import Since
from edge_agent.errors import DiascreenError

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
    web_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve the dashboard. 0 takes a free port.")
    ] = None,
    restored: Annotated[
        bool, typer.Option("--restored", help="Use once after putting back a copy or a snapshot.")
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

    ports = {"grpc_port": grpc_port, "mqtt_port": mqtt_port, "web_port": web_port}
    with Hub(home, create=True, host=host, **ports) as state:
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


def login(
    name: Annotated[str, typer.Argument(help="Who signs in.")],
    remove: Annotated[bool, typer.Option("--remove", help="Remove the login.")] = False,
    home: Home = HOME,
) -> None:
    """Add a login for the dashboard, or change its password. It sees every site."""
    from cloud_trainer.hub.dashboard.access import SharedLogins
    from cloud_trainer.hub.home import Hub

    with Hub(home) as state:
        if remove:
            SharedLogins(state.database).remove(name)
        else:
            SharedLogins(state.database).add(name, ask_password())
    say("Removed." if remove else "Saved. `cloud-trainer hub --web-port N` serves the dashboard.")


def revoke(
    name: Annotated[str, typer.Argument(help="A device, gateway or token, as `fleet` names it.")],
    home: Home = HOME,
) -> None:
    """Shut out a device or a gateway for good, on its open connections too."""
    from cloud_trainer.hub import members
    from cloud_trainer.hub.home import Hub

    with Hub(home) as state:
        members.revoke(state.database, name)
    say(f"Revoked {name}.")


def fleet(
    site: Annotated[str | None, typer.Option(help="Only this site's.")] = None,
    acknowledge: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="Clear this device's drift alerts.")
    ] = None,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Print each device and gateway: its state, queue, versions and drift alerts."""
    from cloud_trainer.hub import drift
    from cloud_trainer.hub.fleet import fleet as list_fleet
    from cloud_trainer.hub.home import Hub

    with Hub(home) as state:
        drift.check(state.database)
        if acknowledge and not drift.acknowledge(state.database, acknowledge):
            raise DiascreenError(f"{acknowledge!r} has no alerts. Check the name.")
        rows = list(list_fleet(state.database, site))
    for row in () if as_json else rows:
        row["version"], row["alerts"] = row["software_version"], "; ".join(row["alerts"]) or None
        row["models"] = ", ".join(running["model"] for running in row["models"].values()) or None
    columns = {"name": 24, "state": 7, "seen_at": 25, "pending": 7, "version": 10, "models": 37, "alerts": 0}
    report(rows, columns, as_json)


def audit(
    since: Since = None,
    scan: Annotated[str | None, typer.Option(metavar="ID", help="Only what touched this scan.")] = None,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Print who read or changed what, oldest first."""
    from cloud_trainer.hub.home import Hub
    from cloud_trainer.hub.store.audit import entries

    columns = {"at": 32, "actor": 24, "action": 12, "site": 14, "scans": 5, "detail": 0}
    with Hub(home) as state, state.database.reading() as connection:
        report(entries(connection, since, scan), columns, as_json)


def unshare(site: Annotated[str, typer.Argument(help="The clinic.")], home: Home = HOME) -> None:
    """Delete every image that a site has shared. Turn off `share_images` on its devices first."""
    from cloud_trainer.hub import images
    from cloud_trainer.hub.home import Hub

    with Hub(home) as state:
        say(f"Deleted {images.withdraw(state, site)} image(s) from {site}.")


def keys(home: Home = HOME) -> None:
    """Create a hub's keys without starting it, for replicas and Mosquitto to share."""
    from cloud_trainer.hub.keys import create_keys

    if (home / "keys").exists():
        raise DiascreenError(f"{home} has keys already.")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    create_keys(home / "keys")
    say(f"Created {home / 'keys'}. Keep a copy: without it, every clinic must enrol again.")


def backup(file: Annotated[Path, typer.Argument(help="The file to create.")], home: Home = HOME) -> None:
    """Save the hub's keys, database and released bundles to one file, while it runs."""
    from cloud_trainer.hub import backup as backups
    from cloud_trainer.hub.home import Hub

    with Hub(home) as state:
        backups.backup(state, file)
    say(f"Saved {file}. It holds private keys and patients' results: keep it encrypted.")


def restore(file: Annotated[Path, typer.Argument(help="From `backup`.")], home: Home = HOME) -> None:
    """Restore a backup into a new home, or into the empty database that its config.toml names."""
    from cloud_trainer.hub import backup as backups

    backups.restore(file, home)
    say(
        "Restored. Repeat any revocation, erasure, release, change of login, and gateway's read or "
        "correction since the backup."
    )


COMMANDS: list[Callable[..., None]] = [
    hub,
    invite,
    login,
    revoke,
    fleet,
    audit,
    unshare,
    keys,
    backup,
    restore,
]
