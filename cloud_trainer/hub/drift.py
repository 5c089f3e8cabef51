"""Drift: each window of a device's visits against that device's own past."""

import logging
import math
import random
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from cloud_trainer.hub.store import audit
from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.tables import ERASED, drift, members, results
from edge_agent.decision import CLASSES

log = logging.getLogger(__name__)

WINDOW_VISITS = 20
MOST_SCANS = 800
"""In a window, and in the past that it is compared with."""
FOLDS = 5
FAMILIAR_SHARE = 0.9
SHRINKAGE = 0.1
SIGNIFICANCE = 0.0005

Scans = Sequence[sa.Row[Any]]
Features = NDArray[np.float64]
Flags = list[tuple[str, bool]]
"""Each scan's visit, and whether the scan counts toward the share."""


def check(database: Database, seconds: float = math.inf) -> None:
    """Judge the windows that have filled, each device's in turn, for so long. Replicas may do so at once."""
    deadline, due = time.monotonic() + seconds, []
    with database.reading() as connection:
        for task in CLASSES:
            fresh = sa.select(results.c.arrival).where(
                results.c.device == members.c.name,
                results.c.task == task,
                results.c.arrival > sa.func.coalesce(last_judged(task), 0),
            )
            enough = fresh.limit(1).offset(WINDOW_VISITS - 1).scalar_subquery().is_not(None)
            devices = sa.select(members.c.name).where(members.c.role == "device", enough)
            due += [(device, task) for device in connection.scalars(devices)]
    random.shuffle(due)  # or the same devices would always be the ones left over
    while due:
        due = [one for one in due if time.monotonic() < deadline and _judge_next(database, *one)]


def last_judged(task: str) -> sa.ScalarSelect[int]:
    """For a query of `members`: the arrival with which a device's newest window ends."""
    own = drift.alias()
    newest = sa.select(sa.func.max(own.c.last)).where(own.c.device == members.c.name, own.c.task == task)
    return newest.correlate(members).scalar_subquery()


def acknowledge(database: Database, device: str) -> int:
    """Clear the device's alerts, and say how many there were."""
    standing = drift.update().where(drift.c.device == device, drift.c.alert, ~drift.c.acknowledged)
    with database.writing() as connection:
        if count := connection.execute(standing.values(acknowledged=True)).rowcount:
            audit.note(connection, audit.OPERATOR, "acknowledge-drift", detail=device)
    return count


def compare(past: Scans, window: Scans) -> dict[str, tuple[float | None, float | None, bool]]:
    """For each signal: the window's share, the past's, and whether the change is an alert."""
    scans, model = (past, window), window[-1].model
    ungradable = [[(s.visit, s.status != "ok") for s in part] for part in scans]
    # Another head refers another share, which is no drift.
    referable = [
        [(s.visit, s.referable) for s in part if s.status == "ok" and s.model == model] for part in scans
    ]
    return {
        "unfamiliar": _test(*_unfamiliar(past, window), "greater"),
        "ungradable": _test(ungradable[0], ungradable[1], "greater"),
        "referable": _test(referable[0], referable[1], "two-sided"),
    }


def _judge_next(database: Database, device: str, task: str) -> bool:
    windows = sa.select(drift.c.first, drift.c.last).where(drift.c.device == device, drift.c.task == task)
    latest = windows.distinct().order_by(drift.c.last.desc()).limit(3)
    names = ("arrival", "received_at", "visit", "status", "referable", "model", "backbone_id", "features")
    own = sa.select(*results.c[names]).where(results.c.device == device, results.c.task == task)
    own, arrival = own.where(results.c.outcome != ERASED).limit(MOST_SCANS), results.c.arrival
    with database.reading() as connection:
        earlier = connection.execute(latest).all()
        waiting = own.where(arrival > (earlier[0].last if earlier else 0)).order_by(arrival)
        if not (window := _fill(connection.execute(waiting).all())):
            return False
        # A change late in the last window would otherwise be learnt as normal before it could show.
        edge = earlier[0].first if len(earlier) > 1 else window[0].arrival
        past = connection.execute(own.where(arrival < edge).order_by(arrival.desc())).all()
    span = {"first": window[0].arrival, "last": window[-1].arrival, "ended_at": window[-1].received_at}
    rows = [
        {"device": device, "task": task, "signal": signal, "acknowledged": False, **span}
        | {"share": share, "past_share": past_share, "alert": alert}
        for signal, (share, past_share, alert) in compare(past, window).items()
    ]
    with database.writing() as connection:
        if connection.execute(latest).all() == earlier:
            connection.execute(drift.insert(), rows)
            for row in rows:
                if row["alert"]:
                    log.warning("Drift on %s: %s", device, describe(row))
    return True


def describe(row: Any) -> str:
    return (
        f"{row['share']:.0%} of {row['task']} scans {row['signal']}, against {row['past_share']:.0%} before"
    )


def _fill(waiting: Scans) -> Scans:
    visits: set[str] = set()
    for count, scan in enumerate(waiting, 1):
        visits.add(scan.visit)
        if len(visits) == WINDOW_VISITS or count == MOST_SCANS:
            return waiting[:count]
    return []


def _unfamiliar(past: Scans, window: Scans) -> tuple[Flags, Flags]:
    """Scans that lie beyond nine in ten of the device's past, in the direction that the window has moved.

    Distance alone will not serve, a result's `unfamiliarity` included: a new camera's scans can be as near
    the middle as the old one's, and all to one side of it.
    """
    graded = [[s for s in part if s.status == "ok" and s.features] for part in (past, window)]
    if not graded[1]:
        return [], []
    kind = graded[1][-1].backbone_id, len(graded[1][-1].features)
    old, new = ([s for s in part if (s.backbone_id, len(s.features)) == kind] for part in graded)
    if min(len({scan.visit for scan in part}) for part in (old, new)) < FOLDS:
        return [], []
    scans = old + new
    features = np.nan_to_num(np.array([np.frombuffer(s.features, "<f2") for s in scans])).astype(float)
    numbers = {visit: number for number, visit in enumerate(dict.fromkeys(s.visit for s in scans))}
    fold, is_old = np.array([numbers[s.visit] % FOLDS for s in scans]), np.arange(len(scans)) < len(old)
    score = np.empty(len(scans))
    for held in range(FOLDS):  # so that no scan, old or new, helps to find the direction that it is judged by
        known = fold != held
        score[~known] = _discriminant(features[known & is_old], features[known & ~is_old], features[~known])
    far = score > np.quantile(score[is_old], FAMILIAR_SHARE)
    flags = [(scan.visit, bool(flag)) for scan, flag in zip(scans, far, strict=True)]
    return flags[: len(old)], flags[len(old) :]


def _discriminant(old: Features, new: Features, others: Features) -> Features:
    """Where `others` lie along Fisher's direction from `old` to `new`, in units of the old scans' spread."""
    mean, spread = old.mean(0), old.std(0) + 1e-6
    old, new, others = ((part - mean) / spread for part in (old, new, others))
    covariance = old.T @ old / len(old) + SHRINKAGE * np.eye(len(mean))
    direction = np.linalg.solve(covariance, new.mean(0))
    return np.asarray(others @ direction / (np.sqrt(direction @ covariance @ direction) + 1e-12))


def _test(past: Flags, window: Flags, alternative: str) -> tuple[float | None, float | None, bool]:
    """Fisher's exact test. One patient's scans are alike, so a visit counts as one observation."""
    from scipy.stats import fisher_exact  # a second to import, which most hub commands need not pay

    shares = [sum(flag for _, flag in part) / len(part) if part else None for part in (window, past)]
    table = []
    for share, part in zip(shares, (window, past), strict=True):
        visits = len({visit for visit, _ in part})
        table.append([count := round((share or 0) * visits), visits - count])
    return shares[0], shares[1], bool(fisher_exact(table, alternative).pvalue < SIGNIFICANCE)
