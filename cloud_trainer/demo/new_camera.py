"""The demo's last act: second reads in, a tuned head out, and both heads tried on other patients."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cloud_trainer.data.labels import Example
from cloud_trainer.data.splits import mark
from cloud_trainer.demo.clinic import screen, wait_for_model
from cloud_trainer.demo.processes import Shell
from cloud_trainer.metrics import rates
from edge_agent.decision import RETINOPATHY


def learn_camera(shell: Shell, site: str, model: Path, examples: Sequence[Example]) -> list[dict[str, Any]]:
    """The figures before and after, on the `test` patients. The others are given second reads."""
    distinct = {mark(e.file): e for e in examples}.values()  # a photo sent twice is one result
    first, later = ([e for e in distinct if (e.split == "test") == held] for held in (False, True))
    shell.tell(f"It screens {len(first)} photos, and its graders read them all.")
    reads = {r["scan_id"]: e.label for r, e in zip(screen(shell, site, first), first, strict=True)}
    (shell.folder / "reads.csv").write_text(
        "scan_id,grade\n" + "".join(f"{s},{g}\n" for s, g in reads.items())
    )
    shell.run("hospital-gateway", "label", "reads.csv", "--reader", "demo", "--home", "hospital")

    shell.tell("\n6. The hub tunes the clinic's head. No image has left the clinic.")
    (outcome,) = shell.query("cloud-trainer", "retrain", "--home", "hub", quiet=False)
    shell.tell(outcome["reason"])
    if outcome["outcome"] == "held":
        shell.run("cloud-trainer", "approve", str(outcome["release"]), "--by", "demo", "--home", "hub")
    if outcome["release"]:
        wait_for_model(shell, site, shell.query("cloud-trainer", "releases", "--home", "hub")[-1]["model"])

    shell.tell(f"\n7. The clinic screens {len(later)} photos of other patients. So does the old head.")
    after = screen(shell, site, later)
    (shell.folder / "later").mkdir()
    for number, example in enumerate(later):
        shutil.copy(str(example.file), shell.folder / "later" / f"{number:04}.jpg")
    before = shell.query("edge-agent", "predict", "later", "--model", model, quiet=False)
    before.sort(key=lambda result: result["file"])
    return [_figures("before", before, later), _figures("after", after, later)]


def _figures(head: str, results: Sequence[dict[str, Any]], examples: Sequence[Example]) -> dict[str, Any]:
    """A retake counts as a referral."""
    referred = np.array([result["outcome"] != "routine" for result in results])
    referable = RETINOPATHY.referable[[example.label for example in examples]]
    sensitivity, specificity = rates(referred, referable, np.ones(len(referred)))
    return {
        "head": head,
        "patients": len({example.patient for example in examples}),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "model": results[0]["model"],
    }
