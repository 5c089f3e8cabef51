"""Tuning a head with EB-OLM: the most specificity at a required sensitivity, then the best kappa.

A few hundred labels cannot hold thousands of free weights. So the referral is refitted in closed form, pulled
toward the head as it stands, and EB-OLM searches how hard each part is pulled, judged on patients left out.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit

from cloud_trainer.ebolm import minimize
from cloud_trainer.heads.head import Head, to_probabilities
from cloud_trainer.heads.samples import Samples
from cloud_trainer.metrics import Array, kappa, specificity_at, threshold_at
from edge_agent.bundle import Decision

_FOLDS = 5
_BANDS = (4, 4, 8, 16)  # the leading features, in groups that share one pull
_PULLS = (0.5, 4.0)  # log10 of the ridge penalty; the upper end leaves the head as it is
_URGENCY = 0.15  # the kappa that calling every urgent scan urgent is worth
_CONFIDENCE = 0.84  # standard errors of margin: four chances in five that new patients meet the requirement


def tune(head: Head, samples: Samples, sensitivity: float, seed: int) -> tuple[Head, Decision]:
    rng = np.random.default_rng(seed)
    head = _temper(head, samples)
    refit = _Refit(head, samples, rng)
    # A band of sensitivities, since at one alone the figure hangs on a single scan.
    band = np.clip(sensitivity + np.linspace(-0.05, 0.05, 11), 0.01, 1)
    sign = np.where(samples.referable, 1, -1)

    def lost_specificity(pulls: Array) -> float:
        log_odds = refit.out_of_fold(pulls)
        specificity = specificity_at(band, log_odds, samples.referable, samples.weights).mean()
        # The log loss breaks the ties of a figure that moves in steps, and keeps the score a probability.
        return float(-specificity - 0.5 * np.average(log_expit(sign * log_odds), weights=samples.weights))

    unmoved = np.full(len(_BANDS) + 1, _PULLS[1])
    pulls = minimize(lost_specificity, [_PULLS] * len(unmoved), 12, 20, seed, x0=unmoved).x

    outputs = head.outputs(samples.features)
    outputs[:, 0] = refit.out_of_fold(pulls)
    probabilities = to_probabilities(outputs, head.classes)
    plain = decision_for(probabilities, samples, sensitivity)
    urgent = np.array([outcome == "urgent" for outcome in head.classes.outcomes.values()])
    pressing = samples.weights * urgent[samples.labels]

    def lost_kappa(preferences: Array) -> float:
        decided = head.classes.decide(probabilities, plain.threshold, preferences)
        agreement = kappa(samples.labels, decided, samples.weights, head.classes.ordinal)
        # Kappa alone would as soon call an urgent scan merely referable as the reverse.
        caught = pressing @ urgent[decided] / (pressing.sum() or 1)
        return float(0.005 * (preferences**2).sum() - agreement - _URGENCY * caught)

    preferences = minimize(
        lost_kappa, [(-1.5, 1.5)] * len(plain.preferences), 20, 40, seed, x0=plain.preferences
    ).x
    return refit.head(pulls), plain.model_copy(update={"preferences": preferences.tolist()})


def decision_for(probabilities: Array, samples: Samples, sensitivity: float) -> Decision:
    """A threshold that should reach `sensitivity` on new patients, with no class preferred."""
    weights, referable = samples.weights, samples.referable
    _, patient = np.unique(samples.patients[referable], return_inverse=True)
    by_patient = np.bincount(patient, weights[referable])
    patients = by_patient.sum() ** 2 / (by_patient**2).sum()  # Kish's effective number
    aim = min(sensitivity + _CONFIDENCE * np.sqrt(sensitivity * (1 - sensitivity) / patients), 1)
    threshold = float(threshold_at(aim, samples.classes.score(probabilities), referable, weights))
    # Where the two sides do not overlap, the lowest referable score is needlessly high.
    highest_other = samples.classes.score(probabilities[~referable]).max()
    threshold = min(threshold, (threshold + highest_other) / 2)
    return Decision(
        required_sensitivity=sensitivity, threshold=threshold, preferences=[0] * probabilities.shape[1]
    )


def _temper(head: Head, samples: Samples) -> Head:
    """Scale the class scores so that they are calibrated on scans that did not fit them."""
    outputs = head.outputs(samples.features)

    def scales(sharpness: float) -> Array:
        return np.append(1, np.full(outputs.shape[1] - 1, sharpness))

    def log_loss(sharpness: float) -> float:
        probabilities = to_probabilities(outputs * scales(sharpness), head.classes)
        truth = probabilities[np.arange(len(outputs)), samples.labels]
        return float(-np.average(np.log(truth + 1e-6), weights=samples.weights))

    scale = scales(minimize_scalar(log_loss, bounds=(0.2, 1.5)).x)
    return replace(head, weights=head.weights * scale, shortcut=head.shortcut * scale, bias=head.bias * scale)


class _Refit:
    """A ridge logistic correction of the log-odds, from all the head's outputs and its leading features."""

    def __init__(self, head: Head, samples: Samples, rng: np.random.Generator) -> None:
        self._head = head
        outputs = head.outputs(samples.features)
        self._log_odds = outputs[:, 0]
        inputs = np.column_stack([outputs, samples.features[:, : sum(_BANDS)]])
        self._mean, self._spread = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
        self._design = np.column_stack([np.ones(len(inputs)), (inputs - self._mean) / self._spread])
        self._truth = samples.referable.astype(np.float64)
        self._fold = samples.folds(_FOLDS, rng)
        # Scans of one patient are far from independent, so a patient counts as about one observation.
        weights = samples.weights * len(np.unique(samples.patients)) / samples.weights.sum()
        self._weights = weights * (
            self._fold != np.arange(_FOLDS + 1)[:, None]
        )  # the last row leaves none out
        self._last = np.zeros((_FOLDS, self._design.shape[1]))

    def out_of_fold(self, pulls: Array) -> Array:
        self._last = corrections = self._solve(pulls, self._weights[:-1])
        log_odds: Array = self._log_odds + (self._design * corrections[self._fold]).sum(axis=1)
        return log_odds

    def head(self, pulls: Array) -> Head:
        head, correction = self._head, self._solve(pulls, self._weights[-1:])[0]
        slopes = correction[1:] / self._spread
        on_outputs, on_features = np.split(slopes, [len(head.bias)])
        mixing = np.eye(len(head.bias))
        mixing[:, 0] += on_outputs
        shortcut, bias = head.shortcut @ mixing, head.bias @ mixing
        shortcut[: len(on_features), 0] += on_features
        bias[0] += correction[0] - slopes @ self._mean
        return replace(head, weights=head.weights @ mixing, shortcut=shortcut, bias=bias)

    def _solve(self, pulls: Array, weights: Array) -> Array:
        """Newton's method, for each row of weights at once, from the last answer, which is never far."""
        design = self._design
        groups = np.repeat(10**pulls, (len(self._head.bias) - 1, *_BANDS))
        # The shift and the scale of the log-odds are all but free: they only calibrate.
        penalty = np.append([0.1, 0.1], groups)[: design.shape[1]]
        correction = self._last[: len(weights)].copy()
        for _ in range(50):
            chance = expit(self._log_odds + correction @ design.T)
            gradient = (weights * (chance - self._truth)) @ design + penalty * correction
            # The floor keeps a step short where the old head is confidently wrong.
            curvature = weights * np.maximum(chance * (1 - chance), 0.02)
            hessian = (design.T * curvature[:, None]) @ design + np.diag(penalty)
            step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
            correction -= step / np.maximum(np.abs(step @ design.T).mean(axis=1, keepdims=True) / 2, 1)
            if np.abs(step).max() < 0.01:
                break
        return correction
