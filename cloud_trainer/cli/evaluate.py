"""`cloud-trainer evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from cloud_trainer.cli.models import FIGURES, Labels, OnePerPatient, Pattern, Source
from edge_agent.cli.console import Json, report, say


def evaluate(
    source: Source,
    labels: Labels,
    folder: Annotated[
        Path | None,
        typer.Option("--report", file_okay=False, help="Where to write it.", show_default="evaluation/MODEL"),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write the bundle with these figures in it.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="Refer at this score, in place of the bundle's own.")
    ] = None,
    patient_pattern: Pattern = None,
    one_per_patient: OnePerPatient = False,
    as_json: Json = False,
) -> None:
    """Judge a bundle as a device runs it, on the test rows (or all, if none is), and write a report."""
    from cloud_trainer.data.labels import read_labels
    from cloud_trainer.training.evaluate import Screened, fair_test
    from cloud_trainer.training.report import write_report
    from edge_agent.bundle import Bundle
    from edge_agent.tasks import task_named

    bundle = Bundle.open(source)
    if threshold is not None:
        bundle = bundle.replace(decision=bundle.manifest.decision.model_copy(update={"threshold": threshold}))
    examples = read_labels(labels, task_named(bundle.manifest.task).classes, patient_pattern, one_per_patient)
    screened = Screened.by(bundle, fair_test(bundle, examples))
    evaluation = screened.evaluation
    if out:
        bundle.replace(evaluation=evaluation).write(out)
    folder = folder or Path("evaluation", bundle.id)
    figures = write_report(screened, folder)
    say(f"{evaluation.scans} scans of {evaluation.patients} patients, {evaluation.refused} refused.")
    say(f"The report is in {folder}.")
    counts = {"model": bundle.id} | evaluation.model_dump(include={"data", "scans", "patients", "refused"})
    rows = [
        {"per": unit} | counts | each["figures"] | {"intervals": each["intervals"]}
        for unit, each in figures.items()
    ]
    report(rows, {"per": 5} | FIGURES | {"calibration_error": 0}, as_json)
