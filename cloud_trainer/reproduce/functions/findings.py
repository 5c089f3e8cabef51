"""From the runs to tables, verdicts and plots."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import mannwhitneyu

from cloud_trainer.reproduce.functions.entrants import (
    CMA,
    DE,
    FIELD,
    PUBLISHED,
    RANDOM,
    VARIANTS,
    WHALE,
    WORKING,
)
from cloud_trainer.reproduce.functions.problems import FUNCTIONS
from cloud_trainer.reproduce.functions.race import Course, Results
from cloud_trainer.reproduce.report import SIGNIFICANCE, Claim, Report, Runs, Table, Verdict

FLOOR = 1e-8  # below it a function is solved, and what is left is rounding and when each optimiser stops
_ALIKE = 1e-4  # values this close, as a share of their size, are the same local minimum
_PLOTTED_IN_PAPER = ("Powell", "Rastrigin", "Griewank")


@dataclass(frozen=True)
class Score:
    """On how many functions one median is below another, and how many of those a rank test bears out."""

    wins: int
    clear_wins: int
    losses: int
    clear_losses: int

    def __str__(self) -> str:
        ties = len(FUNCTIONS) - self.wins - self.losses
        return f"{self.wins} won ({self.clear_wins} clearly), {ties} tied, {self.losses} lost"

    def wins_at_least(self, count: int) -> Verdict:
        if self.clear_wins >= count:
            return "holds"
        return "unclear" if self.wins >= count else "does not hold"

    def better(self) -> Verdict:
        """It holds if clearly ahead on most functions, and fails if clearly behind on more than ahead."""
        if self.clear_wins > len(FUNCTIONS) / 2:
            return "holds"
        return "does not hold" if self.clear_losses > self.clear_wins else "unclear"


def score(pairs: Iterable[tuple[Runs, Runs]]) -> Score:
    """Each pair is two optimisers' final values on one function."""
    wins: list[bool] = []
    losses: list[bool] = []
    for pair in pairs:
        ours, theirs = (np.maximum(runs, FLOOR) for runs in pair)
        if not np.isclose(np.median(ours), np.median(theirs), _ALIKE, 0):
            clear = bool(mannwhitneyu(ours, theirs).pvalue < SIGNIFICANCE)
            (wins if np.median(ours) < np.median(theirs) else losses).append(clear)
    return Score(len(wins), sum(wins), len(losses), sum(losses))


def versus(results: Results, one: str, other: str) -> Score:
    return score((_finals(results, one, name), _finals(results, other, name)) for name in FUNCTIONS)


def findings(course: Course, published: Results, shifted: Results) -> Report:
    method = (
        f"{course.dimensions} dimensions, {course.population} contenders, {course.evaluations:,} evaluations "
        f"and {len(_seconds(shifted, WORKING))} runs. "
        "A figure is the median [quartiles] of the best value found. "
        f"Medians tie if both are under {FLOOR:g}, or within {_ALIKE:.2%} of each other. A win is clear if "
        f"Mann and Whitney's test bears it out at {SIGNIFICANCE:.0%}."
    )
    seconds = {entrant: {"seconds": _seconds(shifted, entrant)} for entrant in FIELD}
    tables = [
        _table("Shifted", shifted, FIELD),
        _table("As published", published, FIELD),
        _table("Variants, shifted", shifted, [WORKING, *VARIANTS]),
        Table("CPU time of a run, over the ten shifted functions", seconds, ".2f"),
    ]
    plots = {"shifted": _plot(course, shifted), "published": _plot(course, published)}
    return Report(method, tables, [*_papers_claims(published, shifted), *_our_claims(shifted)], plots)


def _papers_claims(published: Results, shifted: Results) -> Iterable[Claim]:
    for rule in PUBLISHED:
        for how, results in (("as published", published), ("shifted", shifted)):
            outcome, control = versus(results, rule, WHALE), versus(results, rule, RANDOM)
            claim = f"{rule} beats whale optimisation, functions {how}"
            yield Claim(claim, str(outcome), f"against random search: {control}", outcome.better())
        reached, control_reached = (
            [float(np.median(_finals(published, each, name))) for name in _PLOTTED_IN_PAPER]
            for each in (rule, RANDOM)
        )
        yield Claim(
            f"{rule} takes {', '.join(_PLOTTED_IN_PAPER)} to zero",
            _listed(reached),
            f"random search: {_listed(control_reached)}",
            "holds" if max(reached) <= FLOOR else "does not hold",
        )


def _our_claims(shifted: Results) -> Iterable[Claim]:
    for rival, count in ((WHALE, 8), (DE, 8), (CMA, 4)):
        outcome = versus(shifted, WORKING, rival)
        claim = f"The working rule beats {rival} on {count} shifted functions or more"
        control = f"{rival} against random search: {versus(shifted, rival, RANDOM)}"
        yield Claim(claim, str(outcome), control, outcome.wins_at_least(count))
    ours, theirs = (float(np.mean(_seconds(shifted, each))) for each in (WORKING, CMA))
    yield Claim(
        f"It takes a fifth of {CMA}'s CPU time or less",
        f"{ours:.2f} s a run, {ours / theirs:.0%}",
        f"{CMA}: {theirs:.2f} s",
        "holds" if ours <= theirs / 5 else "does not hold",
    )
    for claim, variant in (
        *((f"It needs {outlook}", f"no {outlook}") for outlook in ("EDO", "ERO", "ESO")),
        ("Its outlooks do better together than in turn", "sequential"),
    ):
        outcome = versus(shifted, WORKING, variant)
        yield Claim(claim, str(outcome), variant, outcome.better())


def _finals(results: Results, entrant: str, name: str) -> Runs:
    return [float(run.progress[-1]) for run in results[entrant][name]]


def _seconds(results: Results, entrant: str) -> Runs:
    """For each seed, the mean over the functions."""
    by_seed = zip(*results[entrant].values(), strict=True)
    return [float(np.mean([run.seconds for run in runs])) for runs in by_seed]


def _listed(values: Sequence[float]) -> str:
    return ", ".join(f"{value:.3g}" for value in values)


def _table(title: str, results: Results, entrants: Iterable[str]) -> Table:
    rows = {name: {entrant: _finals(results, entrant, name) for entrant in entrants} for name in FUNCTIONS}
    return Table(title, rows, ".4g", "median")


def _plot(course: Course, results: Results) -> Figure:
    figure = Figure((17, 7))
    grid = figure.subplots(2, 5, sharex=True, gridspec_kw={"left": 0.05, "right": 0.99, "wspace": 0.25})
    for axes, name in zip(grid.flat, FUNCTIONS, strict=True):
        for entrant in FIELD:
            progress = np.maximum([run.progress for run in results[entrant][name]], FLOOR)
            low, middle, high = np.quantile(
                np.log10(progress) if "log" not in name else progress, (0.25, 0.5, 0.75), 0
            )
            (line,) = axes.plot(
                course.marks, middle, label=entrant, linewidth=2.5 if entrant == WORKING else 1
            )
            axes.fill_between(course.marks, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        axes.set_title(name.removeprefix("log "))
        axes.locator_params(nbins=4)
    figure.supxlabel("evaluations")
    figure.supylabel("log₁₀ of the best value: median and quartiles", x=0.005)
    figure.legend(handles=grid[0, 0].get_lines(), loc="upper center", ncols=len(FIELD), frameon=False)
    return figure
