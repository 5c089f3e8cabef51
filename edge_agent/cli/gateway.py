"""The `hospital-gateway` command."""

import signal
from contextlib import closing, suppress
from datetime import datetime, timezone
from typing import Annotated

import typer

from edge_agent import identity
from edge_agent.cli.console import NOT_A_DEVICE, Home, Json, default_home, new_app, report, run, say
from edge_agent.gateway import Gateway

HOME = default_home("gateway")
COLUMNS = {
    "received_at": 32,
    "site": 14,
    "patient_id": 14,
    "eye": 5,
    "outcome": 7,
    "grade": 5,
    "referable_score": 15,
    "reason": 0,
}

app = new_app(f"Read screening results from a hub. {NOT_A_DEVICE}")


def parse_time(text: str) -> datetime:
    try:
        # Python 3.10 does not read the Z.
        return datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone(timezone.utc)
    except (ValueError, OverflowError) as error:
        raise typer.BadParameter("write it as 2026-03-01, 2026-03-01T08:30 or 2026-03-01T08:30Z") from error


@app.command()
def enroll(
    token: Annotated[str, typer.Argument(help="From `cloud-trainer invite`.")], home: Home = HOME
) -> None:
    """Join the hub that issued the token."""
    gateway = identity.enroll(token, home, "gateway")
    say(f"Enrolled as {gateway.name}, for {', '.join(gateway.sites)}.")


@app.command()
def results(
    patient: Annotated[str | None, typer.Option(metavar="ID", help="Only this patient's.")] = None,
    site: Annotated[str | None, typer.Option(help="Only this site's.")] = None,
    since: Annotated[
        datetime | None,
        typer.Option(parser=parse_time, metavar="TIME", help="Only those that the hub has received since."),
    ] = None,
    needs_action: Annotated[bool, typer.Option("--needs-action", help="All but the routine ones.")] = False,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Print results, oldest first."""
    records = Gateway(home).results(site=site, patient_id=patient, since=since, needs_action=needs_action)
    report((record.to_json() for record in records), COLUMNS, as_json)


@app.command()
def follow(home: Home = HOME, as_json: Json = False) -> None:
    """Print each result as it arrives. Resumes where it stopped."""
    signal.signal(
        signal.SIGTERM, signal.default_int_handler
    )  # so that a service manager's stop saves its place
    with suppress(KeyboardInterrupt), closing(Gateway(home).follow()) as records:
        report((record.to_json() for record in records), COLUMNS, as_json)


def main() -> None:
    run(app)
