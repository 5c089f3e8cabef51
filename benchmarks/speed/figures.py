"""What a part of the benchmark is given, and what it gives back."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

T = TypeVar("T")

FAILED = "**A step failed**"
HEADER = "| measure | ours | peer | ratio | spread | target | verdict |\n|---|--:|--:|--:|--:|---|---|"


@dataclass(frozen=True)
class Run:
    folder: Path
    """Empty, on the project's disk, and removed afterwards."""
    bundle: str
    """The retina model."""
    data: Path | None
    """The public data sets, where they are present."""
    quick: bool
    """Only show that the part works, in a few seconds."""


@dataclass(frozen=True)
class Row:
    """`ours` and `peer` hold a value for each round. Their medians are shown and judged."""

    measure: str
    unit: str
    ours: Sequence[float]
    peer: Sequence[float] = ()
    peer_name: str = ""
    _: KW_ONLY
    least: float | None = None
    most: float | None = None
    least_ratio: float | None = None
    most_ratio: float | None = None

    def __str__(self) -> str:
        ours = median(self.ours)
        ratio = ours / median(self.peer) if self.peer else None
        targets = {}
        for value, unit, least, most in (
            (ratio, "×", self.least_ratio, self.most_ratio),
            (ours, f" {self.unit}", self.least, self.most),
        ):
            if least is not None:
                targets[f"≥ {_number(least)}{unit}"] = value is not None and value >= least
            if most is not None:
                targets[f"≤ {_number(most)}{unit}"] = value is not None and value <= most
        named = f" ({self.peer_name})" if self.peer_name else ""
        cells = (
            self.measure,
            f"{_number(ours)} {self.unit}",
            f"{_number(median(self.peer))}{named}" if self.peer else "",
            "" if ratio is None else f"{ratio:.2f}×",
            " / ".join(_spread(values) for values in (self.ours, self.peer) if len(values) > 1),
            ", ".join(targets),
            "" if not targets else "met" if all(targets.values()) else "**missed**",
        )
        return f"| {' | '.join(cells)} |"


def interleave(trials: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Run each once a round, in an order that reverses, so that a drifting machine favours none."""
    results: dict[str, list[T]] = {name: [] for name in trials}
    for number in range(rounds):
        for name in reversed(results) if number % 2 else results:
            results[name].append(trials[name]())
    return results


@contextmanager
def going_on(notes: list[str]) -> Iterator[None]:
    """So that what fails costs no other figure. It is added to `notes`."""
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        notes.append(f"{FAILED} ({type(error).__name__}), so figures are missing.")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _spread(values: Sequence[float]) -> str:
    """Half the range, over the median."""
    return f"±{(max(values) - min(values)) / 2 / abs(median(values) or 1):.0%}"
