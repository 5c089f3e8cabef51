"""The papers' experiments. Each is a module with `run(trial: Trial) -> Report`, imported when asked for."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from edge_agent.errors import DiascreenError

if TYPE_CHECKING:
    from cloud_trainer.reproduce.report import Report, Trial

EXPERIMENTS = {
    "functions": "functions",
    "digits": "digits",
    "fundus-noise": "fundus_noise",
    "retinopathy": "retinopathy",
    "heart-images": "heart_images",
    "cleveland": "cleveland",
    "glucose": "glucose",
}


def reproduce(name: str, trial: Trial) -> Report:
    """Run an experiment, and write its report and plots to `trial.out`."""
    if name not in EXPERIMENTS:
        raise DiascreenError(f"There is no experiment {name!r}. Choose from {', '.join(EXPERIMENTS)}.")
    trial.out.mkdir(parents=True, exist_ok=True)  # a folder that cannot be made must fail before the work
    report: Report = import_module(f"{__name__}.{EXPERIMENTS[name]}").run(trial)
    report.write(trial.out)
    return report
