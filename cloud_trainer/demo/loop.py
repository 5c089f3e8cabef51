"""The demo's steps: train, tune, export, release, screen, query, retrain."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cloud_trainer.data.labels import Example, read_labels
from cloud_trainer.demo.clinic import screen, wait_for_model
from cloud_trainer.demo.new_camera import learn_camera
from cloud_trainer.demo.processes import Shell
from cloud_trainer.demo.synthetic import paint_clinic
from cloud_trainer.hub.releases import shortfall
from edge_agent.bundle import Bundle
from edge_agent.decision import RETINOPATHY

_SITES = {"north": "mqtt", "south": "grpc"}
_NEW_SITE = "east"
_INVITE = ("cloud-trainer", "invite", "--home", "hub")
_PATTERN = r"(?P<patient_id>P\d+)-(?P<accession>A\d+)"


def run_demo(data: Path, weights: str | None, tell: Callable[[str], None]) -> Iterator[list[dict[str, Any]]]:
    """Two tables: what the gateway got for some photos, then a new camera's figures before and after."""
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
        yield _screen(shell, [e for e in read_labels([labels], RETINOPATHY) if e.split == "test"])

        tell("\n5. A clinic joins with a camera that training never saw.")
        others = data.absolute() / "idrid" / "labels.csv"
        if others.exists() and not labels.is_relative_to(shell.folder):
            tell("Using IDRiD's photos (Porwal et al. 2018, CC BY 4.0).")
        else:
            tell("Its photos are SYNTHETIC, and show lesions at half their size.")
            others = paint_clinic(shell.folder / "synthetic-new", 80, spots=0.5)
        _start_agent(shell, _NEW_SITE, "mqtt")
        wait_for_model(shell, _NEW_SITE, Bundle.open(shell.folder / model).id)
        yield learn_camera(shell, _NEW_SITE, model, read_labels([others], RETINOPATHY))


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
    for site, uplink in _SITES.items():
        _start_agent(shell, site, uplink)
    token = shell.run(*_INVITE, "--role", "gateway", *(f"--site={site}" for site in (*_SITES, _NEW_SITE)))
    shell.run("hospital-gateway", "enroll", token, "--home", "hospital")


def _start_agent(shell: Shell, site: str, uplink: str) -> None:
    shell.run("edge-agent", "enroll", shell.run(*_INVITE, "--site", site), "--home", site)
    (shell.folder / f"{site}-camera").mkdir()
    watch = ("--watch", f"{site}-camera", "--pattern", _PATTERN)
    shell.start("edge-agent", "run", "--home", site, "--uplink", uplink, *watch)


def _release(shell: Shell, model: Path) -> None:
    shell.tell("\n3. Release the DenseNet-RBFNN. Each agent fetches it, verifies it, tests it and switches.")
    bundle = Bundle.open(shell.folder / model)
    override = ("--force",) if shortfall(bundle.manifest) else ()
    shell.tell(shell.run("cloud-trainer", "release", model, "--home", "hub", *override))
    for site in _SITES:
        wait_for_model(shell, site, bundle.id)


def _screen(shell: Shell, unseen: list[Example]) -> list[dict[str, Any]]:
    shell.tell("\n4. Drop in photos that training never saw, and ask the gateway for the results.")
    one_each = list({example.patient: example for example in unseen}.values())
    rows = []
    for turn, (site, uplink) in enumerate(_SITES.items()):
        by_grade = ([e for e in one_each if e.label == grade] for grade in range(len(RETINOPATHY.names)))
        examples = [example for some in by_grade for example in some[turn : turn + 1]]
        results = screen(shell, site, examples)
        rows += [
            r | {"uplink": uplink, "true_grade": e.label} for r, e in zip(results, examples, strict=True)
        ]
    return rows
