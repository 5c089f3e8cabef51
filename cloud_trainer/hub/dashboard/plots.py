"""What each plot shows, and where. Places are shares of its width and height; plots.html draws them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise
from typing import Any

import sqlalchemy as sa

from cloud_trainer.hub.dashboard.accuracy import Measured
from cloud_trainer.hub.estimates import Rate

COLOURS = 5


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    style: str
    note: str = ""
    interval: tuple[float, float] | None = None


@dataclass
class Plot:
    """Shares over time. The scale runs from `floor` to 100%."""

    title: str
    ticks: list[tuple[float, str]]
    floor: float = 0
    points: list[Point] = field(default_factory=list)
    lines: list[tuple[Point, Point]] = field(default_factory=list)


def in_words(rate: Rate | None) -> str:
    if not rate:
        return "not measured"
    return f"{percent(rate.value)} ({percent(rate.low)} to {percent(rate.high)})"


def percent(share: float) -> str:
    """Rounding must not turn a few misses into none."""
    return f"{min(share, 0.99) if share < 1 else share:.0%}"


def colours(models: Iterable[str]) -> dict[str, str]:
    return {model: f"series-{number % COLOURS}" for number, model in enumerate(dict.fromkeys(models))}


def accuracy(measured: Sequence[Measured], figure: str, months: Sequence[date]) -> Plot:
    """`figure` is sensitivity or specificity. Models that share a month stand side by side in it."""
    style = colours(one.estimate.model for one in measured)
    rates: list[Rate | None] = [getattr(one.estimate, figure) for one in measured]
    ticks = [((n + 0.5) / len(months), f"{month:%b}") for n, month in enumerate(months)]
    # The two figures stand side by side, so they share a scale.
    lows = [r.low for one in measured for r in (one.estimate.sensitivity, one.estimate.specificity) if r]
    plot = Plot(figure.capitalize(), ticks, 0.5 if min(lows, default=0) >= 0.5 else 0)
    series: dict[str, list[Point]] = defaultdict(list)
    for number, month in enumerate(months):
        within = [
            (one, rate)
            for one, rate in zip(measured, rates, strict=True)
            if one.estimate.first_day.replace(day=1) == month
        ]
        for place, (one, rate) in enumerate(within):
            left, right = ((number + edge / len(within)) / len(months) for edge in (place, place + 1))
            model = one.estimate.model
            if figure == "sensitivity" and one.required and one.required >= plot.floor:
                plot.lines.append((Point(left, one.required, "rule"), Point(right, one.required, "rule")))
            if rate:
                note = f"{month:%B %Y}, {model}: {in_words(rate)}"
                point = Point((left + right) / 2, rate.value, style[model], note, (rate.low, rate.high))
                series[model].append(point)
    for points in series.values():
        plot.points += points
        plot.lines += pairwise(points)
    return plot


def drift(signal: str, windows: Sequence[sa.Row[Any]]) -> Plot:
    """Windows stand at equal steps, because a device that was offline delivers several at once."""
    places = [((number + 0.5) / len(windows), window) for number, window in enumerate(windows)]
    labelled = sorted({0, len(places) // 2, len(places) - 1})
    plot = Plot(signal.capitalize(), [(places[n][0], f"{windows[n].ended_at:%d %b}") for n in labelled])
    past = [Point(x, window.past_share, "rule") for x, window in places if window.past_share is not None]
    shares = [(x, window) for x, window in places if window.share is not None]
    for x, window in shares:
        note = f"{window.ended_at:%d %b %Y}: {window.share:.0%}" + ", an alert" * window.alert
        plot.points.append(Point(x, window.share, "alert" if window.alert else "series-0 small", note))
    plot.lines += [*pairwise(past), *pairwise(Point(x, window.share, "series-0") for x, window in shares)]
    return plot


def versions(devices: Sequence[dict[str, Any]]) -> dict[str, list[tuple[str, int]]]:
    """How many devices last reported each version of the software, and each model of each task."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for device in devices:
        counts["Software"][device["software_version"] or "not reported"] += 1
        for task, running in device["models"].items():
            counts[f"Model for {task}"][running["model"]] += 1
    return {kind: count.most_common() for kind, count in counts.items()}


def queues(devices: Sequence[dict[str, Any]]) -> list[tuple[str, int]]:
    """The longest first."""
    return Counter(
        {device["name"]: device["pending"] for device in devices if device["pending"]}
    ).most_common()
