"""What second reads say of a site's model: how much each weighs, and its sensitivity and specificity."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from cloud_trainer.hub.store import labelled
from cloud_trainer.hub.store.labelled import Rows
from cloud_trainer.hub.store.tables import results
from cloud_trainer.metrics import Array, Flags
from edge_agent.decision import CLASSES, Classes

_CENSUS = 5  # with fewer unpicked reads, a day may have been read in full by chance
_MOST_UNHEARD = 0.05  # of the scans picked: a share of all scans could hold every referable one
_DRAWS = 2000


@dataclass(frozen=True)
class Rate:
    """A weighted share, with its 95% interval by patient."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """Of the scans that one model graded at one site."""

    model: str
    first_day: date
    last_day: date
    scans: int
    reads: int
    """Those that count."""
    left_out: int
    """Reads that were not picked for review, or that say ungradable or other disease."""
    patients: int
    referable_patients: int
    sensitivity: Rate | None
    specificity: Rate | None
    """Either is None while the reads cannot say."""


def over_time(
    connection: sa.Connection, site: str, task: str, since: datetime | None = None, *, monthly: bool = True
) -> list[Estimate]:
    """An estimate for each model in each month, or else for each model, oldest first."""
    conditions = [results.c.site == site, results.c.task == task]
    conditions += [results.c.received_at >= since] if since else []
    periods: dict[object, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    reads = labelled.read_scans(connection, *conditions)
    tallies = sorted(labelled.tallies(connection, *conditions), key=lambda tally: tally.first)
    for kind, rows in enumerate((tallies, reads)):
        for row in rows:
            periods[row.model, monthly and row.day.replace(day=1)][kind].append(row)
    return [_estimate(CLASSES[task], *period) for period in periods.values() if period[0]]


def weigh(tallies: Rows, reads: Rows) -> Array:
    """How many scans each read stands for: the inverse of its chance of being picked, and then read.

    It is 0 for a read that nobody drew, since a scan that a person chose to look at is no sample of the rest.
    """
    census = {_day(t) for t in tallies if t.read == t.scans and t.scans - t.picked >= _CENSUS}
    picked, answered = (defaultdict[tuple[Any, ...], float](float) for _ in range(2))
    for tally in tallies:
        whole = _day(tally) in census
        # By the scans that a pick stands for, or a day read in full would hide other days' backlog.
        stands_for = 1 if whole else 1 / (tally.probability or 1)
        for key, each in ((_era(tally), 1), (_stratum(tally), stands_for)):
            picked[key] += each * (tally.scans if whole else tally.picked)
            answered[key] += each * (tally.scans if whole else tally.answered)
    # Where graders pass over one kind of scan altogether, as routine ones, no weight makes up for it.
    unheard = Counter[tuple[Any, ...]]()
    for tally in tallies:
        if not answered[_stratum(tally)] and (picked[_stratum(tally)] or not tally.probability):
            unheard[_era(tally)] += tally.scans

    def weight(read: sa.Row[Any]) -> float:
        era, stratum = _era(read), _stratum(read)
        chance = 1 if _day(read) in census else read.probability if read.picked_for_review else 0
        if not chance or not answered[stratum] or unheard[era] > _MOST_UNHEARD * picked[era]:
            return 0
        # Relative to its era, so that the first few reads of a new model do not outweigh all before.
        response = answered[stratum] / picked[stratum] / (answered[era] / picked[era])
        return float(1 / (chance * response))

    return np.array([weight(read) for read in reads], np.float64)


def rate(
    right: Flags, weights: Array, patients: NDArray[np.str_], unseen: tuple[float, float]
) -> Rate | None:
    """A Bayesian bootstrap by patient. With one scan a patient and no weights, it is Clopper and Pearson's.

    Each end adds one patient who was not seen: a wrong one, or a right one, whose scans weigh `unseen`.
    So a site whose few sampled routine scans hid no miss is not shown as sure of 100%.
    """
    if not len(right):
        return None
    _, patient = np.unique(patients, return_inverse=True)
    by_patient = np.column_stack([np.bincount(patient, weights * right), np.bincount(patient, weights)])
    # Patients who are alike are drawn together, which keeps the cost flat as a site grows.
    kinds, counts = np.unique(by_patient, axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    found, total = (rng.gamma(counts, size=(_DRAWS, len(counts))) @ kinds).T
    wrong, sound = np.outer(unseen, rng.exponential(len(right) / len(by_patient), _DRAWS))
    value = float(np.average(right, weights=weights))
    low, high = (
        np.quantile(found / (total + wrong), 0.025),
        np.quantile((found + sound) / (total + sound), 0.975),
    )
    return Rate(value, min(float(low), value), max(float(high), value))


def _estimate(classes: Classes, tallies: Rows, reads: Rows) -> Estimate:
    weights = weigh(tallies, reads)
    counted = (weights > 0) & np.array([read.read_label in classes.outcomes for read in reads], bool)
    kept = [read for read, counts in zip(reads, counted, strict=True) if counts]
    referable = np.array([classes.outcomes[read.read_label] != "routine" for read in kept], bool)
    referred = np.array([read.referable for read in kept], bool)
    # Scans with no patient may be of one, so those of a device's day go together.
    patients = np.array([read.patient_id or f"{read.device}\n{read.day}" for read in kept], np.str_)
    weights = weights[counted]

    def heaviest(decision: bool) -> float:
        unread = [t for t in tallies if t.referable == decision and t.read < t.scans and t.probability]
        return float(max([1, *weights[referred == decision], *(1 / t.probability for t in unread)]))

    def of(side: bool) -> Rate | None:
        rows = referable == side
        return rate(
            referred[rows] == side, weights[rows], patients[rows], (heaviest(not side), heaviest(side))
        )

    return Estimate(
        model=tallies[0].model,
        first_day=min(tally.day for tally in tallies),
        last_day=max(tally.day for tally in tallies),
        scans=sum(tally.scans for tally in tallies),
        reads=len(kept),
        left_out=len(reads) - len(kept),
        patients=len(set(patients)),
        referable_patients=len(set(patients[referable])),
        sensitivity=of(True),
        specificity=of(False),
    )


def _era(row: sa.Row[Any]) -> tuple[Any, ...]:
    return row.site, row.model


def _stratum(row: sa.Row[Any]) -> tuple[Any, ...]:
    return *_era(row), row.referable, row.probability


def _day(row: sa.Row[Any]) -> tuple[Any, ...]:
    return *_stratum(row), row.day
