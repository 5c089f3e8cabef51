"""What an experiment is given, and what it gives back."""

import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically

Runs = Sequence[float]
"""One figure, measured once for each seed."""

Verdict = Literal["holds", "does not hold", "unclear"]

_FORMAT = 1
SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Trial:
    """How to run an experiment. A `quick` one only shows that it runs."""

    out: Path
    data: Path | None = None
    quick: bool = False
    seeds: int | None = None

    def seeded(self, full: int, quick: int = 2) -> range:
        """The seeds to run: as many as the user asked for, or else the experiment's own number."""
        return range(self.seeds or (quick if self.quick else full))

    def find(self, *names: str, source: str) -> Path:
        """The first of `names` that the data folder has. `source` tells the user where to get it."""
        for name in names:
            if self.data and (self.data / name).exists():
                return self.data / name
        raise DiascreenError(
            f"--data must name a folder that holds {' or '.join(names)}. Get it from {source}"
        )


@dataclass(frozen=True)
class Table:
    """`rows[row][column]` holds a figure's runs, shown as mean ± standard deviation or median [quartiles]."""

    title: str
    rows: Mapping[str, Mapping[str, Runs]]
    style: str = ".3f"
    centre: Literal["mean", "median"] = "mean"

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows.values() for column in row))
        cells = [
            [name, *(spread(row[each], self.style, self.centre) if each in row else "" for each in columns)]
            for name, row in self.rows.items()
        ]
        return _section(self.title, ["", *columns], cells)


@dataclass(frozen=True)
class Claim:
    """What a paper says, beside what was measured and a control. Work out `verdict` from the figures."""

    claim: str
    measured: str
    control: str
    verdict: Verdict


@dataclass(frozen=True)
class Report:
    """`method` says what was run, on what, and how many times. Each plot is saved as its name, in SVG."""

    method: str
    tables: Sequence[Table]
    claims: Sequence[Claim]
    plots: Mapping[str, Figure] = field(default_factory=dict)

    def markdown(self) -> str:
        cells = [[each.claim, each.measured, each.control, each.verdict] for each in self.claims]
        claims = _section("Claims", ["claim", "measured", "control", "verdict"], cells)
        return "\n\n".join([self.method, *(table.markdown() for table in self.tables), claims])

    def records(self) -> Iterator[dict[str, Any]]:
        """The method, every figure with all its runs, and every claim. JSON has no infinity: that is null."""
        yield {"kind": "method", "format": _FORMAT, "method": self.method}
        for table in self.tables:
            for name, row in table.rows.items():
                for column, runs in row.items():
                    values = [float(run) if math.isfinite(run) else None for run in runs]
                    yield {
                        "kind": "figure",
                        "table": table.title,
                        "row": name,
                        "column": column,
                        "runs": values,
                    }
        for claim in self.claims:
            yield {"kind": "claim"} | vars(claim)

    def write(self, folder: Path) -> None:
        write_atomically(folder / "report.md", f"{self.markdown()}\n".encode())
        lines = "".join(f"{json.dumps(record)}\n" for record in self.records())
        write_atomically(folder / "report.jsonl", lines.encode())
        for name, figure in self.plots.items():
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None})
            write_atomically(folder / f"{name}.svg", svg.getvalue())


def spread(runs: Runs, style: str = ".3f", centre: Literal["mean", "median"] = "mean") -> str:
    """A figure and its spread over seeds, as text."""
    if len(runs) == 1:
        return f"{runs[0]:{style}}"
    if centre == "mean":
        return f"{np.mean(runs):{style}} ± {np.std(runs, ddof=1):{style}}"
    low, middle, high = np.quantile(runs, (0.25, 0.5, 0.75))
    return f"{middle:{style}} [{low:{style}}, {high:{style}}]"


def reaches(runs: Runs, claimed: float) -> Verdict:
    """Is the mean at least `claimed`? Unclear if it falls short by no more than the seeds' noise explains."""
    if np.mean(runs) >= claimed:
        return "holds"
    return "unclear" if _within_noise(np.subtract(runs, claimed).tolist()) else "does not hold"


def beats(runs: Runs, control: Runs) -> Verdict:
    """Is the mean above the control's, by more than noise? Runs pair by seed. For an error, swap the two."""
    gains = np.subtract(runs, control).tolist()
    if len(gains) < 2 or _within_noise(gains):
        return "unclear"
    return "holds" if np.mean(gains) > 0 else "does not hold"


def _within_noise(differences: Runs) -> bool:
    """Student's t-test of a mean of zero, two-sided."""
    count = len(differences)
    if count < 2:
        return False
    margin = stats.t.ppf(1 - SIGNIFICANCE / 2, count - 1) * np.std(differences, ddof=1) / math.sqrt(count)
    return bool(abs(np.mean(differences)) < margin)


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table, padded so that it reads in a terminal too."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
