"""The EB-OLM paper's heart predictor, on the Cleveland patients."""

from collections import defaultdict

import numpy as np
from scipy.special import logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from cloud_trainer.heads import RBFNN, Head, Samples
from cloud_trainer.infosets import HanmanClassifier, HeartPredictor
from cloud_trainer.metrics import Array, Labels
from cloud_trainer.reproduce.dots import dot_plot
from cloud_trainer.reproduce.report import Claim, Report, Table, Trial, beats, spread
from cloud_trainer.reproduce.uci import cleveland_patients
from edge_agent.decision import CORONARY_DISEASE
from edge_agent.errors import DiascreenError
from edge_agent.tasks.heart_risk.features import Preparation
from edge_agent.tasks.heart_risk.values import COLUMNS

_PUBLISHED, _HEAD = "Heart predictor, as published", "Heart predictor, the `predictor` head"
_LOGISTIC, _FOREST = "Logistic regression", "Random forest"
_CATEGORIES = [n for n, (name, column) in enumerate(COLUMNS.items()) if column.codes or name == "ca"]

Patients = list[dict[str, float]]


def run(trial: Trial) -> Report:
    invented = trial.quick and not trial.data
    patients, labels = _invented() if invented else cleveland_patients(trial)
    seeds, folds = trial.seeded(5, 1), 2 if trial.quick else 10
    if np.bincount(labels, minlength=2).min() < 10:
        raise DiascreenError("The table needs at least 10 patients with disease, and 10 without.")
    rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        scores: dict[str, Array] = defaultdict(lambda: np.zeros(len(labels)))
        for fit, test in StratifiedKFold(folds, shuffle=True, random_state=seed).split(labels, labels):
            for name, score in _scores(patients, labels, fit, seed, trial.quick).items():
                scores[name][test] = score[test]
        for name, score in scores.items():
            rows[name]["accuracy"].append(float(np.mean((score > 0) == labels)))
            rows[name]["AUC"].append(roc_auc_score(labels, score))

    def claim(model: str, control: str) -> Claim:
        ours, theirs = rows[model]["accuracy"], rows[control]["accuracy"]
        text = f"{model}, is more accurate than {control.lower()}"
        return Claim(text, spread(ours), spread(theirs), beats(ours, theirs))

    table = Table("Coronary disease, in patients left out", rows)
    return Report(
        f"{len(labels)} {'invented ' if invented else ''}patients, in {folds} folds, drawn with "
        f"{len(seeds)} seeds. Missing values and scales are estimated within each fold's training patients.",
        [table],
        [claim(model, control) for model in (_PUBLISHED, _HEAD) for control in (_LOGISTIC, _FOREST)],
        {"scores": dot_plot(table)},
    )


def _scores(patients: Patients, labels: Labels, fit: Labels, seed: int, quick: bool) -> dict[str, Array]:
    """Each model's score for every patient, above 0 for disease, having learnt from those in `fit`."""
    values = np.array([[patient.get(name, np.nan) for name in COLUMNS] for patient in patients])
    values = (
        SimpleImputer(strategy="most_frequent", keep_empty_features=True).fit(values[fit]).transform(values)
    )
    features = np.array(list(map(Preparation.of([patients[n] for n in fit]).features, patients)), np.float64)
    samples = Samples(CORONARY_DISEASE, features[fit], labels[fit], fit.astype(str), np.ones(len(fit)))
    effort = 10 if quick else 100
    published = HeartPredictor(categories=_CATEGORIES, iterations=2 * effort, random_state=seed)
    others = {
        "Hanman classifier": HanmanClassifier(random_state=seed),
        "RBFNN": RBFNN(random_state=seed),
        _LOGISTIC: LogisticRegression(C=0.1),
    }
    forest = RandomForestClassifier(effort, random_state=seed).fit(samples.features, samples.labels)
    return {
        _PUBLISHED: published.fit(values[fit], labels[fit]).decision_function(values),
        _HEAD: Head.fit("predictor", samples, seed).outputs(features)[:, 0],
        **{
            name: each.fit(samples.features, samples.labels).decision_function(features)
            for name, each in others.items()
        },
        _FOREST: logit(forest.predict_proba(features)[:, 1].clip(1e-3, 1 - 1e-3)),
    }


def _invented() -> tuple[Patients, Labels]:
    rng = np.random.default_rng(0)
    patients = [
        {
            name: float(rng.choice(list(c.codes)) if c.codes else rng.uniform(*c.span) // 1)
            for name, c in COLUMNS.items()
        }
        for _ in range(80)
    ]
    return patients, np.array([patient["age"] > 60 for patient in patients], np.intp)
