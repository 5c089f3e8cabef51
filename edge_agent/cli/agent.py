"""The `edge-agent` command. Each command imports what it needs, so that `predict` starts fast."""

import signal
from contextlib import closing
from dataclasses import asdict
from enum import Enum
from threading import Event
from typing import Annotated

import typer

from edge_agent.cli import console
from edge_agent.cli.console import Home, Json
from edge_agent.cli.predict import predict

HOME = console.default_home("agent")
RESULT_COLUMNS = {
    "patient_id": 12,
    "eye": 5,
    "status": 10,
    "outcome": 7,
    "grade": 5,
    "referable_score": 15,
    "file": 40,
    "reason": 0,
}

app = console.new_app(f"Screen scans in a clinic. {console.NOT_A_DEVICE}")
app.command()(predict)


class Uplink(str, Enum):
    mqtt = "mqtt"
    grpc = "grpc"


@app.command()
def enroll(
    token: Annotated[str, typer.Argument(help="From `cloud-trainer invite --role device`.")],
    home: Home = HOME,
) -> None:
    """Join a hub. A running agent starts to send its results at once."""
    from edge_agent import identity

    device = identity.enroll(token, home, "device")
    console.say(f"Enrolled as {device.name}, at site {device.site}.")


@app.command()
def run(
    watch: Annotated[
        str | None, typer.Option(metavar="DIR", help="Screen the files in this folder and its subfolders.")
    ] = None,
    pattern: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX", help="Finds the named groups patient_id, eye and accession in a file's path."
        ),
    ] = None,
    uplink: Annotated[
        Uplink | None, typer.Option(help="How results reach the hub.", show_default="mqtt")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="BUNDLE", help="Run this model, and take no releases.")
    ] = None,
    home: Home = HOME,
) -> None:
    """Screen scans as they arrive, and send the results to the hub. A flag overrides HOME/config.toml."""
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())

    from edge_agent.config import load_settings
    from edge_agent.daemon import AgentSettings, run_agent

    flags = {"watch": watch, "pattern": pattern, "uplink": uplink and uplink.value, "model": model}
    run_agent(home, load_settings(AgentSettings, home / "config.toml", **flags), stop)


@app.command()
def results(home: Home = HOME, as_json: Json = False) -> None:
    """List this device's results, oldest first."""
    from edge_agent.store import Store

    if store := Store.find(home):
        with closing(store):
            console.report((result.to_json() for result in store.results()), RESULT_COLUMNS, as_json)
    else:
        console.say(f"No agent has run in {home}, so it has no results.")


@app.command()
def status(home: Home = HOME, as_json: Json = False) -> None:
    """Show the link to the hub, the model in use and the queue."""
    from edge_agent.status import device_status

    fields = asdict(device_status(home))
    rows = [fields] if as_json else [{"field": name, "value": value} for name, value in fields.items()]
    console.report(rows, {"field": 12, "value": 0}, as_json)


def main() -> None:
    console.run(app)
