"""The demo's steps: train, tune, export, release, screen, query."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cloud_trainer.data.labels import Example, read_labels
from cloud_trainer.demo.processes import Shell
from cloud_trainer.demo.synthetic import paint_clinic
from cloud_trainer.hub.releases import shortfall
from edge_agent.bundle import Bundle
from edge_agent.decision import RETINOPATHY

_SITES = {"north": "mqtt", "south": "grpc"}
_PATTERN = r"(?P<patient_id>P\d+)"


def run_demo(data: Path, weights: str | None, tell: Callable[[str], None]) -> list[dict[str, Any]]:
    """What the gateway got for each photo, with its true grade."""
    with tempfile.TemporaryDirectory(prefix="diascreen-demo-") as folder, Shell(Path(folder), tell) as shell:
        labels = data.absolute() / "deepdrid" / "labels.csv"
        if labels.exists():
            tell("Using DeepDRiD's photos (Liu et al. 2022, CC BY-SA 4.0).")
        else:
            tell(f"There is no {labels}, so the photos are SYNTHETIC: they show the loop, not accuracy.")
            labels = paint_clinic(shell.folder / "synthetic", 80)
        model = _train(shell, labels, weights)
        _start_fleet(shell)
        _release(shell, model)
        return _screen(shell, [e for e in read_labels([labels], RETINOPATHY) if e.split == "test"])


def _train(shell: Shell, labels: Path, weights: str | None) -> Path:
    shell.tell("\n1. Train both families briefly, tune their heads with EB-OLM, and export them.")
    (shell.folder / "brief.toml").write_text("cameras = 0\nsize = 224\n")
    train = ("cloud-trainer", "train", labels, "--recipe", "brief.toml")
    start = ("--weights", weights) if weights else ()
    shell.tell(shell.run(*train, "--out", "densenet.bundle", "--epochs", "0", *start))
    iscnn = ("--backbone", "iscnn-3", "--epochs", "2", "--size", "128")
    shell.tell(shell.run(*train, "--out", "iscnn.bundle", *iscnn))
    return Path("densenet.bundle")


def _start_fleet(shell: Shell) -> None:
    shell.tell("\n2. Start a hub. Enrol an agent on MQTT, an agent on gRPC and a hospital's gateway.")
    log = shell.start("cloud-trainer", "hub", "--home", "hub", "--grpc-port", "0", "--mqtt-port", "0")
    shell.wait_for("the hub", lambda: "Hub ready" in log.read_text())
    invite = ("cloud-trainer", "invite", "--home", "hub")
    for site, uplink in _SITES.items():
        shell.run("edge-agent", "enroll", shell.run(*invite, "--site", site), "--home", site)
        (shell.folder / f"{site}-camera").mkdir()
        watch = ("--watch", f"{site}-camera", "--pattern", _PATTERN)
        shell.start("edge-agent", "run", "--home", site, "--uplink", uplink, *watch)
    token = shell.run(*invite, "--role", "gateway", *(f"--site={site}" for site in _SITES))
    shell.run("hospital-gateway", "enroll", token, "--home", "hospital")


def _release(shell: Shell, model: Path) -> None:
    shell.tell("\n3. Release the DenseNet-RBFNN. Each agent fetches it, verifies it, tests it and switches.")
    bundle = Bundle.open(shell.folder / model)
    override = ("--force",) if shortfall(bundle.manifest) else ()
    shell.tell(shell.run("cloud-trainer", "release", model, "--home", "hub", *override))

    def switched() -> bool:
        return all(shell.query("edge-agent", "status", "--home", s)[0]["model"] == bundle.id for s in _SITES)

    shell.wait_for("the agents to switch", switched)


def _screen(shell: Shell, unseen: list[Example]) -> list[dict[str, Any]]:
    shell.tell("\n4. Drop in photos that training never saw, and ask the gateway for the results.")
    one_each = list({example.patient: example for example in unseen}.values())
    true_grades: dict[str, int] = {}
    for grade in range(len(RETINOPATHY.names)):
        for site, example in zip(_SITES, [e for e in one_each if e.label == grade], strict=False):
            patient = f"P{len(true_grades):02}"
            true_grades[patient] = grade
            shutil.copy(example.file, shell.folder / f"{site}-camera" / f"{patient}{example.file.suffix}")

    def all_results() -> list[dict[str, Any]]:
        results = shell.query("hospital-gateway", "results", "--home", "hospital")
        return results if len(results) >= len(true_grades) else []

    shell.tell("$ hospital-gateway results --home hospital")
    results = sorted(shell.wait_for("the results", all_results), key=lambda result: result["patient_id"])
    return [r | {"uplink": _SITES[r["site"]], "true_grade": true_grades[r["patient_id"]]} for r in results]
