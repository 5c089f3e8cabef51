"""The ECG figures in docs/heart.md: python benchmarks/heart/ecg.py DATA"""

import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import confusion_matrix, roc_auc_score

from cloud_trainer.data.labels import read_labels
from cloud_trainer.heads import Head
from cloud_trainer.heads.crossfit import outputs_out_of_fold, tune_on_outputs
from cloud_trainer.reproduce.heart_images.ecg import Pages
from cloud_trainer.training.evaluate import fair_test
from cloud_trainer.training.tasks.ecg import EcgRecipe
from edge_agent import Screener
from edge_agent.decision import ECG_FINDINGS

examples = read_labels([Path(sys.argv[1], "ecg", "labels.csv")], ECG_FINDINGS)
screener, recipe = Screener("ecg"), EcgRecipe()


def cross_validate():
    """All that is fitted or tuned is so within each fold. The trunk is frozen."""
    real = [(e, screener.task.prepare(e.file.read_bytes()).trace) for e in examples]
    pages, truth = Pages(real, recipe), np.array([e.label for e in examples])
    for repeat in range(3):
        decided, score = np.zeros_like(truth), np.zeros(len(truth))
        for fit, test, learnt in pages.folds(5, repeat):
            checking = learnt.fitting[np.arange(len(fit))]
            outputs = outputs_out_of_fold(recipe.head, learnt.fitting, checking, 0)
            head = Head.fit(recipe.head, learnt.fitting, 0)
            head, decision = tune_on_outputs(head, outputs, checking, recipe.required_sensitivity, 0)
            chances = head.probabilities(learnt.checking.features)
            decided[test] = ECG_FINDINGS.decide(chances, decision.threshold, decision.preferences)
            score[test] = ECG_FINDINGS.score(chances)
        matrix = confusion_matrix(truth, decided)
        print(
            f"accuracy {(decided == truth).mean():.3f}, AUC {roc_auc_score(truth > 0, score):.3f}, "
            f"mi sensitivity {matrix[2, 2] / matrix[2].sum():.2f}, {matrix.tolist()}"
        )


def turned(page, degrees):
    page = cv2.copyMakeBorder(page, 40, 40, 40, 40, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    turn = cv2.getRotationMatrix2D((page.shape[1] / 2, page.shape[0] / 2), degrees, 1)
    return cv2.warpAffine(page, turn, page.shape[1::-1], flags=cv2.INTER_CUBIC, borderValue=(255, 255, 255))


def painted(page):
    page = page.copy()
    page[:112] = page[620:] = 255
    return page


def scanned(page):
    page = cv2.GaussianBlur(turned(cv2.resize(page, None, fx=1.5, fy=1.5), -1), (0, 0), 0.8)
    shading = np.linspace(0.8, 0.95, page.shape[1])[:, None]
    noisy = page * shading + 12 + np.random.default_rng(0).normal(0, 4, page.shape)
    return cv2.imdecode(
        cv2.imencode(".jpg", noisy.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 1
    )


def copies():
    changes = {
        "as printed": lambda page: page,
        "text painted over": painted,
        "turned 3 degrees": lambda page: turned(page, 3),
        "greyscale": lambda page: cv2.cvtColor(page, cv2.COLOR_BGR2GRAY),
        "scanned": scanned,
    }
    tallies = {name: Counter() for name in changes}
    for example in fair_test(screener.bundle, examples):
        page = cv2.imread(str(example.file))
        results = [
            screener.screen(cv2.imencode(".bmp", change(page))[1].tobytes()) for change in changes.values()
        ]
        for tally, result in zip(tallies.values(), results, strict=True):
            tally["scans"] += 1
            tally["refused"] += result.status != "ok"
            tally["right"] += result.label == ECG_FINDINGS.names[example.label]
            tally["same label"] += result.label == results[0].label
            tally["same features"] += result.features == results[0].features
    for name, tally in tallies.items():
        print(name, dict(tally))


cross_validate()
copies()
