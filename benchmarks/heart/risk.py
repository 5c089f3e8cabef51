"""The heart-risk figures in docs/heart.md: python benchmarks/heart/risk.py DATA"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from cloud_trainer.data.labels import read_labels
from cloud_trainer.heads import Head, Samples
from edge_agent import Screener
from edge_agent.decision import CORONARY_DISEASE
from edge_agent.tasks.heart_risk import HeartRisk
from edge_agent.tasks.heart_risk.features import Preparation

REPEATS = 5
HEADS = ("dense-rbf", "rbf", "predictor")


def hospital(name):
    table = Path(sys.argv[1], "uci-heart", f"processed.{name}.data")
    return read_labels([table], CORONARY_DISEASE, one_per_patient=True)


examples = hospital("cleveland")
values = [HeartRisk({}, {}).prepare(e.file.read_bytes()).known for e in examples]
masked = [{name: value for name, value in row.items() if name not in ("ca", "thal")} for row in values]
labels, patients = np.array([e.label for e in examples]), np.array([e.patient for e in examples])
scores = defaultdict(lambda: np.zeros((REPEATS, len(labels))))
for repeat in range(REPEATS):
    for fit, test in StratifiedKFold(10, shuffle=True, random_state=repeat).split(labels, labels):
        preparation = Preparation.of([values[n] for n in fit])
        features = np.array(list(map(preparation.features, values)), np.float64)
        samples = Samples(CORONARY_DISEASE, features, labels, patients, np.ones(len(labels)))[fit]
        heads = {name: Head.fit(name, samples, 0) for name in HEADS}
        for name, head in heads.items():
            scores[name][repeat, test] = head.probabilities(features[test])[:, 1]
        for way, filler in (
            ("estimated", preparation),
            ("as the mean", Preparation(scale=preparation.scale)),
        ):
            chances = heads["predictor"].probabilities(np.array([filler.features(masked[n]) for n in test]))
            scores[f"predictor, ca and thal {way}"][repeat, test] = chances[:, 1]

screener = Screener("heart-risk")
for name, repeats in scores.items():
    referred = repeats >= screener.bundle.manifest.decision.threshold
    print(
        f"Cleveland, {name}: AUC {np.mean([roc_auc_score(labels, score) for score in repeats]):.3f}, "
        f"sensitivity {referred[:, labels == 1].mean():.2f}, "
        f"specificity {1 - referred[:, labels == 0].mean():.2f}"
    )

for name in ("hungarian", "switzerland", "va"):
    examples = hospital(name)
    results = screener.screen_all(e.file for e in examples)
    scored = [
        (e.label, r.referable_score, r.referable) for e, r in zip(examples, results, strict=True) if r.label
    ]
    truth, score, referred = np.array(scored).T
    print(
        f"{name}: {len(scored)} of {len(examples)} scored, {truth.sum():.0f} diseased, "
        f"AUC {roc_auc_score(truth, score):.3f}, sensitivity {referred[truth == 1].mean():.2f}, "
        f"specificity {1 - referred[truth == 0].mean():.2f}"
    )
