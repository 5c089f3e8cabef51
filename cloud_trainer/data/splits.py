"""Splitting by patient, and remembering which scans a model has seen."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from pathlib import Path

from cloud_trainer.data.labels import Example
from edge_agent.bundle import Bundle
from edge_agent.decision import Classes
from edge_agent.errors import DiascreenError
from edge_agent.scans.scan import Scan
from edge_agent.scans.series import Series

SEEN = "seen.bin"
"""The marks of the files that trained or tuned a bundle, or one that it descends from. None may test it."""
FITTED = "fitted.bin"
"""Those of them that trained it. It is too sure of these for them to set its threshold."""
_MARK_BYTES = 8


@dataclass(frozen=True)
class Split:
    fit: list[Example]
    """Trains the backbone and fits the head."""
    tuning: list[Example]
    """Tunes the head and sets its threshold."""
    test: list[Example]
    """Only ever reported on."""
    held_out: frozenset[bytes] = frozenset()
    """The marks of every file that may not train the backbone."""


def split_by_patient(
    examples: Sequence[Example], classes: Classes, share: float, seed: int, parent: Bundle | None = None
) -> Split:
    """Keep the test and tuning rows that the labels mark, or else draw `share` of the patients."""
    test, rest = hold_out(examples, "test", share, seed, seen_by(parent))
    tuning, fit = hold_out(rest, "tuning", share, seed, seen_by(parent, FITTED))
    for name, part in (("testing", test), ("tuning", tuning), ("training", fit)):
        require_both_sides(part, classes, name, parent)
    return Split(fit, tuning, test, frozenset(marks(examples) - marks(fit)))


def hold_out(
    examples: Sequence[Example], split: str, share: float, seed: int, seen: Collection[bytes]
) -> tuple[list[Example], list[Example]]:
    """The rows of `split` whose patients were not `seen`, and the patients who share no file with `split`."""
    fresh = {example.patient for example in unseen(examples, seen)}
    held = [e for e in examples if e.split == split] or _draw(examples, fresh, share, f"{seed}{split}")
    return [example for example in held if example.patient in fresh], unseen(examples, marks(held))


def _draw(examples: Sequence[Example], among: Collection[str], share: float, salt: str) -> list[Example]:
    """Draw alike from each source and each worst grade, so that adding a source moves no other's patients."""
    worst = {
        example.patient: (example.source, example.label)
        for example in sorted(examples, key=lambda e: e.label)
    }
    strata = defaultdict(list)
    for patient in sorted(
        worst, key=lambda patient: hashlib.sha256(ascii((salt, patient)).encode()).digest()
    ):
        strata[worst[patient]].append(patient)
    drawn: set[str] = set()
    for group in strata.values():
        count = min(math.ceil(share * len(group)), len(group) - 1)
        drawn.update([patient for patient in group if patient in among][:count])
    return [example for example in examples if example.patient in drawn]


def require_both_sides(
    examples: Iterable[Example], classes: Classes, purpose: str, parent: Bundle | None = None
) -> None:
    if len({bool(classes.referable[example.label]) for example in examples}) < 2:
        referable = ", ".join(compress(classes.names, classes.referable))
        raise DiascreenError(
            f"The patients left for {purpose} must include both referable scans ({referable}) and others. "
            f"Add more patients{' that the bundle has not learnt from' if parent else ''}."
        )


def mark(file: Path | Scan) -> bytes:
    if isinstance(file, Path):
        state = file.stat()
        return _remembered(file, (state.st_ino, state.st_size, state.st_ctime_ns))
    if isinstance(file, Series):  # the same heart, whether or not a table gives its body's size
        file = replace(file, height_cm=None, weight_kg=None)
    return _hashed(file)


@cache
def _remembered(file: Path, _version: tuple[int, ...]) -> bytes:
    """A run asks about each file several times."""
    return _hashed(file)


def _hashed(file: Path | Scan) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()[:_MARK_BYTES]


def marks(examples: Iterable[Example]) -> set[bytes]:
    return {mark(example.file) for example in examples}


def seen_by(bundle: Bundle | None, name: str = SEEN) -> set[bytes]:
    part = bundle.parts.get(name, b"") if bundle else b""
    return {part[at : at + _MARK_BYTES] for at in range(0, len(part), _MARK_BYTES)}


def seen_part(seen: Collection[bytes], name: str = SEEN) -> dict[str, bytes]:
    return {name: b"".join(sorted(seen))}


def unseen(examples: Sequence[Example], seen: Collection[bytes]) -> list[Example]:
    """The scans of the patients of whom no file has been seen."""
    known = {example.patient for example in examples if seen and mark(example.file) in seen}
    return [example for example in examples if example.patient not in known]
