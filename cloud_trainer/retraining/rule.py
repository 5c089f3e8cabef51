"""The release rule: whether a challenger has beaten the current model. docs/retraining.md states it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cloud_trainer.metrics import Array, Flags, resampled
from cloud_trainer.training.answers import Answers

LEAST_PATIENTS = 15
"""Referable ones, and as many others."""

_FALSE_CLAIMS = 0.05  # the chance that luck ever passes for a gain in one figure, over all tries
_MOST_LOST = 0.05
_SURE_OF_LOSS = 0.9
_SURE_OF_SKILL = 0.999
_EXCHANGE = 4  # points of specificity that a point of missing sensitivity is worth
_DRAWS = 2000


@dataclass(frozen=True)
class Verdict:
    wins: bool
    reason: str
    refers_fewer: bool
    current: dict[str, float]
    challenger: dict[str, float]
    p_value: float
    level: float


def too_few(patients: NDArray[np.str_], referable: Flags) -> str | None:
    """Why these reads cannot decide anything, if they cannot."""
    for kind, side in (("referable", referable), ("non-referable", ~referable)):
        if (count := len(np.unique(patients[side]))) < LEAST_PATIENTS:
            return f"There are usable reads of {count} new {kind} patients, and {LEAST_PATIENTS} are needed."
    return None


def judge(current: Answers, challenger: Answers, weights: Array, attempt: int) -> Verdict:
    """Both answer the same scans, of patients that neither learnt from. `attempt` counts from 1."""
    required, referable = current.required_sensitivity, current.referable
    before, after = current.figures(weights), challenger.figures(weights)
    short = before["sensitivity"] < min(required, after["sensitivity"])
    claim, side = ("sensitivity", referable) if short else ("specificity", ~referable)
    level = _FALSE_CLAIMS / (attempt * (attempt + 1))  # these sum to the whole
    gains = weights * ((challenger.referred == referable) * 1.0 - (current.referred == referable))
    p_value = _sign_flips(gains[side], current.patients[side], level)
    lost, skill = _bounds(current, challenger, weights)

    def merit(figures: dict[str, float]) -> float:
        return _EXCHANGE * min(figures["sensitivity"], required) + figures["specificity"]

    change = ", ".join(f"{n} {before[n]:.0%} to {after[n]:.0%}" for n in ("sensitivity", "specificity"))
    test = f"p = {p_value:.2g}, and try {attempt} needs {level:.2g}"
    objections = {
        "Its scores agree with the reads no better than chance might. Check the reads": skill <= 0.5,
        f"It may lose over {100 * _MOST_LOST:.0f} points of the sensitivity that is needed": lost
        > _MOST_LOST,
        "It gives up more than it gains": merit(after) <= merit(before),
        f"Its gain in {claim} could be luck: {test}": p_value > level,
    }
    objection = next((text for text, holds in objections.items() if holds), None)
    return Verdict(
        wins=objection is None,
        reason=f"{objection or f'It has the better {claim}: {test}'} ({change}).",
        refers_fewer=refers_fewer(current, challenger, weights),
        current=before,
        challenger=after,
        p_value=p_value,
        level=level,
    )


def refers_fewer(current: Answers, challenger: Answers, weights: Array) -> bool:
    return _referred_patients(challenger, weights) < _referred_patients(current, weights)


def _sign_flips(gains: Array, patients: NDArray[np.str_], level: float) -> float:
    """The paired test: how often swapping the two models' answers, patient by patient, gains as much."""
    by_patient = np.bincount(np.unique(patients, return_inverse=True)[1], gains)
    sizes, counts = np.unique(np.abs(by_patient), return_counts=True)
    draws, rng = int(200 / level), np.random.default_rng(0)
    luck = sum(size * (2 * rng.binomial(n, 0.5, draws) - n) for size, n in zip(sizes, counts, strict=True))
    return float((1 + np.sum(luck >= by_patient.sum() - 1e-9)) / (1 + draws))


def _bounds(current: Answers, challenger: Answers, weights: Array) -> tuple[float, float]:
    """By patient: the most sensitivity that the challenger may lose, and the least AUC that it may have."""
    referable, answers = current.referable, (current.referred, challenger.referred)
    _, rank = np.unique(challenger.score, return_inverse=True)
    lost, areas = [], []
    for times in resampled(current.patients, referable, _DRAWS):
        drawn = times * weights
        before, after = (float(drawn @ (referred & referable) / (drawn @ referable)) for referred in answers)
        lost.append(min(before, current.required_sensitivity) - after)
        # scikit-learn's AUC would sort and check the scores again for every draw.
        sick, well = (np.bincount(rank, drawn * side) for side in (referable, ~referable))
        areas.append(sick @ (np.cumsum(well) - well / 2) / (sick.sum() * well.sum()))
    return float(np.quantile(lost, _SURE_OF_LOSS)), float(np.quantile(areas, 1 - _SURE_OF_SKILL))


def _referred_patients(answers: Answers, weights: Array) -> float:
    """A patient is referred if any scan is, and weighs as their likeliest read does."""
    _, patient = np.unique(answers.patients, return_inverse=True)
    lightest = np.full(patient.max() + 1, np.inf)
    np.minimum.at(lightest, patient, weights)
    return float(lightest @ (np.bincount(patient, answers.referred) > 0))
