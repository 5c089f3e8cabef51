"""A bundle: one zip file that holds a manifest and the parts that it lists."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from edge_agent.bundle.manifest import FORMAT, Manifest
from edge_agent.config import explain
from edge_agent.decision import CLASSES
from edge_agent.errors import BundleError
from edge_agent.files import write_atomically
from edge_agent.zips import pack, unpack

MANIFEST = "manifest.json"
BACKBONE = "backbone.onnx"
HEAD = "head.onnx"
SELF_TEST = "self-test.npz"
BACKBONE_INT8 = "backbone.int8.onnx"
SELF_TEST_INT8 = "self-test.int8.bin"
"""The INT8 backbone's features for the self-test's input, as float32."""

MAX_BUNDLE_BYTES = 512 * 2**20
STARTERS = Path(__file__).parent / "starters"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def starters() -> dict[str, Path]:
    """By task. A task may have none."""
    return {file.stem: file for file in STARTERS.glob("*.bundle")}


def how_to_train(task: str) -> str:
    return (
        f"No {task} model comes with Diascreen. Train one with `cloud-trainer train LABELS.csv "
        f"--task {task} --out {task}.bundle`, and give that file as the model."
    )


class Bundle:
    """A model whose parts have been checked against its manifest. `parts` includes the manifest."""

    def __init__(self, parts: Mapping[str, bytes]) -> None:
        self.manifest = _parse(parts.get(MANIFEST, b""))
        for name in dict.fromkeys([HEAD, SELF_TEST, *self.manifest.parts]):
            if name not in parts or digest(parts[name]) != self.manifest.parts.get(name):
                raise BundleError(f"The bundle's {name} is missing or damaged. Copy or export it again.")
        self.parts = {name: parts[name] for name in (MANIFEST, *self.manifest.parts)}

    @classmethod
    def build(cls, manifest: Manifest, parts: Mapping[str, bytes]) -> "Bundle":
        """Make a bundle of `parts`, listing them in the manifest."""
        hashes = {name: digest(parts[name]) for name in sorted(parts) if name != MANIFEST}
        listed = manifest.model_copy(update={"parts": hashes})
        return cls({**parts, MANIFEST: listed.model_dump_json().encode()})

    @classmethod
    def open(cls, source: str | Path) -> "Bundle":
        """Open a bundle file or, given a task's name, that task's starter."""
        path = starters().get(str(source), Path(source))
        if not path.is_file() and source in CLASSES:
            raise BundleError(how_to_train(str(source)))
        if not path.is_file():
            raise BundleError(f"{source} is neither a bundle file nor a starter ({', '.join(starters())}).")
        too_large = BundleError(f"{path} is over the limit of {MAX_BUNDLE_BYTES >> 20} MB.")
        if path.stat().st_size > MAX_BUNDLE_BYTES + 2**20:
            raise too_large
        try:
            return cls(dict(unpack(path.read_bytes(), MAX_BUNDLE_BYTES, too_large)))
        except (ValueError, OSError) as error:
            raise BundleError(f"{path} is not a whole bundle ({error}). Copy or export it again.") from error

    def replace(self, parts: Mapping[str, bytes] = {}, **settings: Any) -> "Bundle":
        """A copy with some parts and some of the manifest's fields replaced."""
        return self.build(self.manifest.model_copy(update=settings), {**self.parts, **parts})

    def write(self, path: Path) -> None:
        write_atomically(path, pack(self.parts))

    @property
    def id(self) -> str:
        """Names what decides: recording an evaluation leaves it as it is."""
        deciding = self.manifest.model_dump_json(
            include={"task", "preparation", "check", "decision", "parts"}
        )
        return f"{self.manifest.name}-{digest(deciding.encode())[:12]}"

    @property
    def backbone_id(self) -> str:
        """Bundles with the same backbone ID give the same features for a scan."""
        source = [self.manifest.task, self.manifest.preparation, self.manifest.parts.get(BACKBONE)]
        return digest(json.dumps(source, sort_keys=True).encode())[:16]


def _parse(manifest: bytes) -> Manifest:
    try:
        return Manifest.model_validate_json(manifest)
    except ValidationError as error:
        if any(problem["loc"] == ("format",) for problem in error.errors()):
            raise BundleError(
                f"The bundle's format is not {FORMAT}. Upgrade Diascreen to open it."
            ) from error
        raise BundleError(f"The bundle's manifest is missing or invalid: {explain(error)}") from error
