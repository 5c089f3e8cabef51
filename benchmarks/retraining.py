"""The figures in docs/retraining.md: python benchmarks/retraining.py BUNDLE LABELS.csv CACHE

LABELS.csv is the new clinic, from a camera that BUNDLE never saw. CACHE is a folder for its features.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from cloud_trainer.data.labels import read_labels
from cloud_trainer.heads import Samples
from cloud_trainer.metrics import rates, specificity_at, threshold_at
from cloud_trainer.retraining.candidate import Decider, cross_fitted
from cloud_trainer.retraining.rule import judge, too_few
from cloud_trainer.training.evaluate import Screened
from edge_agent.bundle import Bundle
from edge_agent.decision import RETINOPATHY
from edge_agent.desk import UNCERTAIN, UNFAMILIAR

SPLITS = 20
REQUIRED = 0.9


def embedded(bundle, labels, cache):
    """The graded photos, and which of them the data set holds out for testing."""
    file = cache / f"{bundle.backbone_id}-{labels.parent.name}.npz"
    if not file.exists():
        screened = Screened.by(bundle, read_labels([labels], RETINOPATHY))
        found, held = screened.samples, np.array([e.split == "test" for e in screened.examples])
        np.savez(file, found.features, found.labels, found.patients, held[screened.answers.graded])
    features, grades, patients, held = np.load(file).values()
    return Samples(RETINOPATHY, features, grades, patients, np.ones(len(grades))), held


def first_reads(samples, count, rng, chances=None):
    """Patients come in a random order, and each photo is read by its chance, until there are enough."""
    chances = np.ones(len(samples.labels)) if chances is None else chances
    names, patient = np.unique(samples.patients, return_inverse=True)
    order = np.argsort(rng.permutation(len(names))[patient], kind="stable")
    return replace(samples, weights=1 / chances)[order[rng.random(len(order)) < chances[order]][:count]]


def rare_reads(samples, count, rng):
    """7% of the reads are referable. A photo is repeated if the set has too few of a kind."""
    rows = []
    for side, wanted in ((True, round(0.07 * count)), (False, count - round(0.07 * count))):
        (kind,) = np.nonzero(samples.referable == side)
        _, patient = np.unique(samples.patients[kind], return_inverse=True)
        rows += [np.resize(kind[np.argsort(rng.permutation(len(kind))[patient], kind="stable")], wanted)]
    return samples[np.concatenate(rows)]


def methods(current, reads, test, seed):
    """Each method's scores for the test photos, and its threshold."""
    score = current.answers(test).score
    yield "no tuning", score, current.decision.threshold
    yield (
        "threshold",
        score,
        threshold_at(REQUIRED, current.answers(reads).score, reads.referable, reads.weights),
    )
    known, new = (
        np.column_stack([current.head.outputs(s.features)[:, 0], s.features[:, :32]]) for s in (reads, test)
    )
    mean, spread = known.mean(axis=0), known.std(axis=0)
    logistic = LogisticRegression(C=0.1).fit((known - mean) / spread, reads.referable)
    fitted, score = (logistic.predict_proba((x - mean) / spread)[:, 1] for x in (known, new))
    yield "logistic", score, threshold_at(REQUIRED, fitted, reads.referable, reads.weights)
    tuned = current.tuned(reads, seed)
    yield "EB-OLM", tuned.answers(test).score, tuned.decision.threshold


def others(samples, held, reads):
    return samples[held & ~np.isin(samples.patients, reads.patients)]


def compare(current, samples, held, draw, pool):
    print("| reads | method | sensitivity | specificity | specificity at 90% |\n|---|---|---|---|---|")
    for count in (50, 100, 200):
        figures = defaultdict(list)
        for seed in range(SPLITS):
            reads = draw(pool, count, np.random.default_rng(seed))
            test = others(samples, held, reads)
            for name, score, threshold in methods(current, reads, test, seed):
                truth = test.referable, test.weights
                figures[name].append(
                    [*rates(score >= threshold, *truth), specificity_at(REQUIRED, score, *truth)]
                )
        for name, found in figures.items():
            ranked = 100 * np.sort(found, axis=0)
            cells = [f"{column.mean():.1f} ({column[: SPLITS // 10].mean():.1f})" for column in ranked.T]
            print(f"| {count} | {name} | {' | '.join(cells)} |", flush=True)


def releases(current, samples, chances=None, shuffled=False):
    """In how many tries 200 reads pass the release rule."""
    passed = 0
    for seed in range(SPLITS):
        rng = np.random.default_rng(seed)
        reads = first_reads(samples, 200, rng, chances)
        reads = replace(reads, labels=rng.permutation(reads.labels)) if shuffled else reads
        if not too_few(reads.patients, reads.referable):
            candidate = cross_fitted(current, reads, reads.weights > 0, seed)
            passed += judge(current.answers(reads), candidate, reads.weights, attempt=1).wins
    return passed


def review_chances(bundle, current, samples):
    """As a device draws them, by default."""
    unfamiliarity = np.sqrt(np.mean((samples.features / bundle.manifest.feature_spread) ** 2, axis=1))
    doubtful = current.answers(samples).score >= UNCERTAIN * current.decision.threshold
    return np.where(doubtful | (unfamiliarity > UNFAMILIAR), 1, 0.1)


def main(bundle, labels, cache):
    samples, held = embedded(bundle, labels, cache)
    current = Decider.of(bundle)
    print("At the set's own prevalence. Mean (worst tenth).")
    compare(current, samples, held, first_reads, samples)
    print("At 7%.")
    compare(current, samples, held, rare_reads, samples[~held])

    answers = current.answers(samples)
    print(f"The head as it came: {answers.figures()}")
    if answers.figures()["sensitivity"] >= 0.75:
        threshold = float(threshold_at(0.7, answers.score, samples.referable, samples.weights))
        current = replace(current, decision=current.decision.model_copy(update={"threshold": threshold}))
        print("Its threshold is raised until its sensitivity is 70%.")
    print("Releases, every photo read:", releases(current, samples), flush=True)
    print(
        "Releases, read as a device picks:",
        releases(current, samples, review_chances(bundle, current, samples)),
    )
    print("Releases, labels shuffled:", releases(current, samples, shuffled=True))


if __name__ == "__main__":
    main(Bundle.open(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]))
