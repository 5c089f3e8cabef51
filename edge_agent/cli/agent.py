"""The `edge-agent` command. Each command imports what it needs, so that `predict` starts fast."""

import signal
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from threading import Event
from typing import Annotated, Any, Literal

import typer

from edge_agent.cli import console
from edge_agent.cli.console import Home, Json
from edge_agent.cli.predict import Runtime, predict
from edge_agent.footprint import keep_small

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
app.callback()(console.shared_options)
app.command()(predict)


def _port(help: str) -> Any:
    return typer.Option(min=0, max=65535, metavar="N", help=help)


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
    dicom_port: Annotated[int | None, _port("Take scans by DICOM C-STORE on this port.")] = None,
    grpc_port: Annotated[int | None, _port("Take scans by the Open Inference Protocol on this port.")] = None,
    web_port: Annotated[int | None, _port("The port of the operator's page. Usually 8420.")] = None,
    runtime: Annotated[Runtime | None, typer.Option(help="What runs the model.", show_default="auto")] = None,
    uplink: Annotated[
        Literal["mqtt", "grpc"] | None, typer.Option(help="How results reach the hub.", show_default="mqtt")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="BUNDLE", help="Run this model in place of its task's releases. Once per task."),
    ] = None,
    home: Home = HOME,
) -> None:
    """Screen scans as they arrive, and send the results to the hub. A flag overrides HOME/config.toml."""
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())

    from edge_agent.daemon import run_agent
    from edge_agent.settings import agent_settings

    settings = agent_settings(
        home,
        watch=watch,
        pattern=pattern,
        dicom_port=dicom_port,
        grpc_port=grpc_port,
        web_port=web_port,
        runtime=runtime,
        uplink=uplink,
        model=model or None,
    )
    run_agent(home, settings, stop)


@app.command()
def install(
    file: Annotated[Path, typer.Argument(help="From `cloud-trainer pack`.")],
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Install signed releases from a file, with no link to the hub. A running agent switches by itself."""
    from edge_agent.settings import agent_settings
    from edge_agent.updates import offline

    settings = agent_settings(home)
    columns = {"task": 11, "release": 7, "model": 37, "scans": 5, "newly_referred": 14, "newly_routine": 0}
    console.report(offline.install(home, settings, file), columns, as_json)
    if settings.model:
        console.say("Warning: config.toml gives a model, which runs in place of its task's release.")


@app.command()
def login(
    name: Annotated[str, typer.Argument(help="Second reads and corrections are recorded under it.")],
    remove: Annotated[bool, typer.Option("--remove", help="Remove the login.")] = False,
    home: Home = HOME,
) -> None:
    """Add a login, or change its password. A login opens the operator's page to the network over TLS."""
    from edge_agent.web.operator.access import certificate_file, logins_of
    from edge_agent.web.serving import ensure_certificate

    logins = logins_of(home)
    if remove:
        logins.remove(name)
        console.say("Removed." if logins.all() else "Removed. The page is now open to this machine alone.")
        return
    password = console.ask_password()
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    fingerprint = ensure_certificate(certificate_file(home))
    logins.add(name, password)
    console.say(
        "Saved. The page is open to the network, at the address that `edge-agent status` gives.\n"
        f"A browser will ask about its certificate, whose SHA-256 fingerprint is\n{fingerprint}"
    )


@app.command()
def results(home: Home = HOME, as_json: Json = False) -> None:
    """List this device's results as they stand, oldest first."""
    from edge_agent.store import Store

    if store := Store.find(home):
        with closing(store):
            console.report((case.to_json() for case in store.cases), RESULT_COLUMNS, as_json)
    else:
        console.say(f"No agent has run in {home}, so it has no results.")


@app.command()
def status(home: Home = HOME, as_json: Json = False) -> None:
    """Show the link to the hub, the model in use and the queue."""
    from edge_agent.status import device_status

    fields = asdict(device_status(home))
    rows = [fields] if as_json else [{"field": name, "value": value} for name, value in fields.items()]
    console.report(rows, {"field": 15, "value": 0}, as_json)


@app.command()
def doctor(home: Home = HOME, as_json: Json = False) -> None:
    """Check the device, and say how to mend what is wrong. The exit code is 1 if a check fails."""
    from edge_agent.doctor import examine

    findings = examine(home)
    console.report(map(asdict, findings), {"check": 11, "state": 7, "detail": 0}, as_json)
    raise typer.Exit(1 if any(finding.state == "failed" for finding in findings) else 0)


def main() -> None:
    keep_small()
    console.run(app)
