"""The commands that make and judge models. Each imports its own work, so that the rest start fast."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_agent.cli.console import Json, report, say
from edge_agent.errors import DiascreenError

if TYPE_CHECKING:
    from cloud_trainer.training.tune import Tuned

Labels = Annotated[list[Path], typer.Argument(exists=True, help="Label tables, or folders of class folders.")]
Source = Annotated[
    str, typer.Argument(metavar="BUNDLE", help="A bundle file, or a task's name for its starter.")
]
Out = Annotated[Path, typer.Option(dir_okay=False, help="The bundle to write.")]
Pattern = Annotated[
    str | None, typer.Option(help="A regular expression that finds the patient in a file's name.")
]
OnePerPatient = Annotated[bool, typer.Option("--one-per-patient", help="No patient has more than one scan.")]
Sensitivity = Annotated[float | None, typer.Option(min=0.01, max=0.999, help="The required sensitivity.")]

FIGURES = {"auc": 5, "sensitivity": 11, "specificity": 11, "kappa": 6}


def train(
    labels: Labels,
    out: Out,
    recipe: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A TOML file of settings.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(help="retina (default), ecg, cardiac-mri or heart-risk.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="densenet (default), iscnn-3, or another in docs/training.md.")
    ] = None,
    head: Annotated[
        str | None, typer.Option(help="rbf, dense-rbf, hanman, linear or predictor. Default: the task's.")
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(help="Start from a Hugging Face model, a .safetensors or .bundle file, or 'none'."),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=0, help="0 keeps the backbone frozen. Default: the task's.")
    ] = None,
    size: Annotated[int | None, typer.Option(help="The input's side in pixels. Default: the task's.")] = None,
    lesions: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A table of lesion masks.")
    ] = None,
    sensitivity: Sensitivity = None,
    seed: int | None = None,
    patient_pattern: Pattern = None,
    one_per_patient: OnePerPatient = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from OUT.checkpoint.")] = False,
    as_json: Json = False,
) -> None:
    """Train a backbone and a head, tune the head with EB-OLM, export the bundle and test it."""
    from cloud_trainer.data.labels import read_labels
    from cloud_trainer.data.lesions import lesion_files
    from cloud_trainer.training.tasks import load_recipe
    from cloud_trainer.training.train import train as run_training
    from edge_agent.tasks import task_named

    flags = {
        "backbone": backbone,
        "head": head,
        "weights": weights,
        "epochs": epochs,
        "seed": seed,
    }
    settings = load_recipe(recipe, task, required_sensitivity=sensitivity, size=size, **flags)
    examples = read_labels(labels, task_named(settings.task).classes, patient_pattern, one_per_patient)
    if lesions and settings.task != "retina":
        raise typer.BadParameter("only fundus photos have lesion masks", param_hint="--lesions")
    masks = lesion_files(lesions) if lesions else {}
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    if checkpoint.exists() and not resume:
        raise DiascreenError(
            f"{checkpoint} holds an unfinished run. Add --resume, or delete it to start again."
        )
    out.parent.mkdir(parents=True, exist_ok=True)

    _finish(run_training(examples, settings, checkpoint, masks), out, as_json)
    checkpoint.unlink(missing_ok=True)


def tune(
    source: Source,
    labels: Labels,
    out: Out,
    sensitivity: Sensitivity = None,
    threshold_only: Annotated[
        bool, typer.Option("--threshold-only", help="Keep the head's scores, and set only where it refers.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    patient_pattern: Pattern = None,
    one_per_patient: OnePerPatient = False,
    as_json: Json = False,
) -> None:
    """Tune a bundle's head alone with EB-OLM, and test it before and after on other patients."""
    from cloud_trainer.data.labels import read_labels
    from cloud_trainer.training.tune import tune_bundle
    from edge_agent.bundle import Bundle
    from edge_agent.tasks import task_named

    bundle = Bundle.open(source)
    examples = read_labels(labels, task_named(bundle.manifest.task).classes, patient_pattern, one_per_patient)
    _finish(tune_bundle(bundle, examples, sensitivity, seed, threshold_only), out, as_json)


def _finish(tuned: "Tuned", out: Path, as_json: bool) -> None:
    tuned.bundle.write(out)
    tested = tuned.bundle.manifest.evaluation
    assert tested is not None
    say(f"Wrote {out}. On {tested.scans} scans of {tested.patients} patients that it never learnt from:")
    rows = [{"head": "before EB-OLM"} | tuned.before, {"head": "after EB-OLM"} | tuned.after]
    report(rows, {"head": 13} | FIGURES | {"specificity_at_required": 0}, as_json)


COMMANDS: list[Callable[..., None]] = [train, tune]
