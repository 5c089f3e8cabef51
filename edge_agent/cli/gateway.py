"""The `hospital-gateway` command."""

import signal
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import typer

from edge_agent import identity
from edge_agent.cli.console import (
    NOT_A_DEVICE,
    Home,
    Json,
    default_home,
    new_app,
    report,
    run,
    say,
    shared_options,
)
from edge_agent.cli.times import Since, Until
from edge_agent.decision import CLASSES
from edge_agent.gateway import Erasure, Gateway, Record
from edge_agent.gateway.fhir import FhirServer, to_fhir
from edge_agent.gateway.fhir.resources import PATIENT_SYSTEM
from edge_agent.result import Outcome
from edge_agent.visits import Visit

HOME = default_home("gateway")
RESULT_COLUMNS = {
    "scan_id": 32,
    "site": 14,
    "patient_id": 14,
    "task": 11,
    "eye": 5,
    "outcome": 7,
    "label": 14,
    "reader": 12,
    "reason": 0,
}
VISIT_COLUMNS = {"day": 10, "site": 14, "patient_id": 14, "task": 11, "outcome": 7, "grade": 5, "reason": 0}

Site = Annotated[str | None, typer.Option(help="One of the gateway's sites.")]
Fhir = Annotated[bool, typer.Option("--fhir", help="Print one FHIR R4 transaction bundle a line.")]
PatientSystem = Annotated[
    str, typer.Option(metavar="URI", help="For FHIR: the identifier system of patient IDs. May hold {site}.")
]

app = new_app(f"Read screening results from a hub, and add second reads. {NOT_A_DEVICE}")
app.callback()(shared_options)


@app.command()
def enroll(
    token: Annotated[str, typer.Argument(help="From `cloud-trainer invite`.")], home: Home = HOME
) -> None:
    """Join the hub that issued the token."""
    gateway = identity.enroll(token, home, "gateway")
    say(f"Enrolled as {gateway.name}, for {', '.join(gateway.sites)}.")


@app.command("results", help="Print results as they stand, the last changed last.")
@app.command("visits", help="Print visits: one patient's scans for one task on one day. The worst decides.")
def query(
    context: typer.Context,
    patient: Annotated[str | None, typer.Option(metavar="ID", help="Only this patient's.")] = None,
    accession: Annotated[str | None, typer.Option(help="Only those with this accession number.")] = None,
    site: Site = None,
    task: Annotated[str | None, typer.Option(help=f"One of {', '.join(CLASSES)}.")] = None,
    outcome: Annotated[Outcome | None, typer.Option(help="Only those with this outcome.")] = None,
    since: Since = None,
    until: Until = None,
    needs_action: Annotated[bool, typer.Option("--needs-action", help="All but the routine ones.")] = False,
    to_review: Annotated[
        bool, typer.Option("--to-review", help="Picked for a second read, and unread.")
    ] = False,
    fhir: Fhir = False,
    patient_system: PatientSystem = PATIENT_SYSTEM,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    if task is not None and task not in CLASSES:
        raise typer.BadParameter(f"choose from {', '.join(CLASSES)}", param_hint="--task")
    gateway, by_visit = Gateway(home), context.info_name == "visits"
    found: Iterator[Record | Visit] = (gateway.visits if by_visit else gateway.results)(
        site=site,
        patient_id=patient,
        accession=accession,
        task=task,
        outcome=outcome,
        since=since,
        until=until,
        needs_action=needs_action,
        to_review=to_review,
    )
    if (first := next(found, None)) is None:
        if not as_json:
            say("Nothing matches.")
        return
    columns = VISIT_COLUMNS if by_visit else RESULT_COLUMNS
    _print(chain([first], found), columns, as_json, patient_system if fhir else None)


@app.command()
def follow(
    fhir: Fhir = False,
    fhir_server: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Post each change to this FHIR server, and print nothing."),
    ] = None,
    fhir_token: Annotated[
        str | None, typer.Option(envvar="DIASCREEN_FHIR_TOKEN", help="The server's bearer token.")
    ] = None,
    patient_system: PatientSystem = PATIENT_SYSTEM,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Print each result as it is added, read, corrected or erased. Resumes where it stopped."""
    server = FhirServer(fhir_server, fhir_token) if fhir_server is not None else None
    # So that a service manager's stop saves its place.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    changes = Gateway(home).follow(server.bookmark if server else "follow")
    with suppress(KeyboardInterrupt), closing(changes):
        if server:
            for change in changes:
                server.post(to_fhir(change, patient_system))
        else:
            _print(changes, RESULT_COLUMNS, as_json, patient_system if fhir else None)


@app.command()
def label(
    table: Annotated[
        Path, typer.Argument(metavar="LABELS.csv", help="Columns: scan_id, and grade or label.")
    ],
    reader: Annotated[str, typer.Option(help="Who read the rows that have no `reader`.")] = "",
    site: Site = None,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Add second reads. Each supersedes the model, and any earlier read."""
    from edge_agent.gateway.labels import label_from_table

    lines = label_from_table(Gateway(home), table, reader, site)
    if as_json:
        report(map(asdict, lines), {}, as_json)
    statuses = [line.status for line in lines]
    for line in lines:
        if line.status == "refused":
            say(f"{line.place}: {line.reason}.")
    say(f"Reads: {', '.join(f'{statuses.count(s)} {s}' for s in ('recorded', 'skipped', 'refused'))}.")
    raise typer.Exit("refused" in statuses)


@app.command()
def correct(
    scan_id: str,
    patient: Annotated[str | None, typer.Option(metavar="ID", help="Whose scan it really is.")] = None,
    accession: Annotated[str | None, typer.Option(help="Its real accession number.")] = None,
    eye: Annotated[Literal["left", "right"] | None, typer.Option(help="The eye that it shows.")] = None,
    author: Annotated[str, typer.Option(help="Who makes the correction.")] = "",
    site: Site = None,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Put a scan under the right patient, accession number or eye."""
    if patient is None and accession is None and eye is None:
        raise typer.BadParameter("give --patient, --accession or --eye")
    record = Gateway(home).correct(
        scan_id, patient_id=patient, accession=accession, eye=eye, author=author, site=site
    )
    _print([record], RESULT_COLUMNS, as_json)


@app.command()
def erase(
    patient: Annotated[str, typer.Option(metavar="ID", help="The patient.")],
    site: Site = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Erase a patient's results, features and reads from the hub, for good."""
    gateway = Gateway(home)
    if site is None and len(gateway.sites) > 1:
        raise typer.BadParameter("one ID may be two people at two sites: say which", param_hint="--site")
    site = gateway.sites[0] if site is None else site
    if not yes:
        typer.confirm(f"Erase every record of {patient!r} at {site!r}, for good?", abort=True, err=True)
    if not (scans := gateway.erase(site, patient)):
        say("Warning: the hub holds no scan of that patient. Check the ID, which must match exactly.")
    report([{"site": site, "erased_scans": scans}], {"site": 14, "erased_scans": 0}, as_json)


def _print(
    found: Iterable[Record | Visit | Erasure],
    columns: Mapping[str, int],
    as_json: bool,
    fhir_system: str | None = None,
) -> None:
    if fhir_system is not None:
        report((to_fhir(one, fhir_system) for one in found), {}, as_json=True)
    elif as_json:
        report((one.to_json() for one in found), {}, as_json)
    else:
        rows = (one.to_json() for one in found)
        report(
            (row | {"reader": (row.get("second_read") or {}).get("reader")} for row in rows), columns, as_json
        )


def main() -> None:
    run(app)
