"""Five grades of retinopathy from the EB-OLM paper's features and classifiers."""

import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cloud_trainer.data.labels import Example
from cloud_trainer.data.photos import Photos
from cloud_trainer.data.splits import hold_out, require_both_sides, seen_by
from cloud_trainer.infosets.deep import GAMMA
from cloud_trainer.metrics import Labels, kappa
from cloud_trainer.reproduce.dots import dot_plot
from cloud_trainer.reproduce.fundus import graded_photos
from cloud_trainer.reproduce.report import Claim, Report, Runs, Table, Trial, beats, reaches, spread
from cloud_trainer.reproduce.retinopathy import classifiers as models
from cloud_trainer.reproduce.retinopathy.features import stacks_of, trained_network, windows_and_embeddings
from cloud_trainer.training.recipe import Recipe
from edge_agent.bundle import Bundle
from edge_agent.decision import RETINOPATHY

_CLAIMED = 0.975
_DRAWN = 0.9

Rows = Mapping[str, Mapping[str, Runs]]


def run(trial: Trial) -> Report:
    starter, seeds = Bundle.open("retina"), trial.seeded(5, 1)
    size, epochs = (64, 1) if trial.quick else (224, 4)
    recipe = Recipe(size=size, blocks=[2, 2, 2], epochs=epochs, learning_rate=5e-3)
    with tempfile.TemporaryDirectory() as scratch:
        testing, training = hold_out(graded_photos(trial, Path(scratch)), "test", 0.25, 0, seen_by(starter))
        if trial.quick:
            training, testing = _few(training, 2), _few(testing, 1)
        require_both_sides(training, RETINOPATHY, "training")
        require_both_sides(testing, RETINOPATHY, "testing", starter)
        parts = [Photos(part, recipe.preparation) for part in (training, testing)]
        examples = [*parts[0].examples, *parts[1].examples]
        opened = windows_and_embeddings(examples, starter)
    stacks = stacks_of(trained_network(parts[0], recipe), parts)
    # Rows stay in the order of `examples`; one that did not open is in neither side of the split.
    blank = [0 * each for each in next(iter(opened.values()))]
    windows, embeddings = map(
        np.array, zip(*(opened.get(n, blank) for n in range(len(examples))), strict=True)
    )
    sets = models.feature_sets(windows, embeddings, stacks)
    labels, patients = np.array([e.label for e in examples]), np.array([e.patient for e in examples])
    kept = np.array(list(opened))
    pool, test = kept[kept < len(parts[0])], kept[kept >= len(parts[0])]

    def figures(grades: Labels) -> dict[str, float]:
        agreement = kappa(labels[test], grades, np.ones(len(test)), ordinal=True)
        return {"accuracy": float(np.mean(grades == labels[test])), "kappa": agreement}

    tables: dict[str, dict[str, dict[str, list[float]]]] = defaultdict(
        lambda: defaultdict(lambda: defaultdict(list))
    )
    for seed in seeds:
        names = np.random.default_rng(seed).permutation(np.unique(patients[pool]))
        fit = pool[np.isin(patients[pool], names[: round(_DRAWN * len(names))])]
        draw = models.Draw(labels, patients, fit, test, seed, trial.quick)
        for name, features in sets.items():
            for classifier, grades in draw.classifiers(name, features):
                for figure, value in figures(grades).items():
                    tables[figure][name][classifier].append(value)
        for system, grades, chosen in draw.systems(stacks):
            for figure, value in (figures(grades) | chosen).items():
                tables["systems"][system][figure].append(value)

    accuracy = Table("Accuracy over five grades", tables["accuracy"])
    return Report(
        f"{len(pool)} photos to train and {len(test)} of other patients to test"
        f"{', all painted' if trial.quick and not trial.data else ''}. Each of {len(seeds)} seeds draws "
        f"{_DRAWN:.0%} of the training patients for the classifiers. DeepInfoNet is trained once, for "
        f"{epochs} epochs at {recipe.size} px. DenseNet is the retina starter's backbone, {starter.id}.",
        [
            accuracy,
            Table("Quadratic kappa", tables["kappa"], ".2f"),
            Table("The other systems", tables["systems"]),
        ],
        _claims(tables["accuracy"], tables["systems"]),
        {"accuracy": dot_plot(_by_classifier(accuracy))},
    )


def _claims(accuracy: Rows, systems: Rows) -> list[Claim]:
    def versus(text: str, ours: Runs, control: str, theirs: Runs) -> Claim:
        return Claim(text, spread(ours), f"{control}: {spread(theirs)}", beats(ours, theirs))

    row, guess = accuracy[models.WINDOWS], systems[models.COMMONEST]["accuracy"]
    ours, fixed = row[models.LEARNT], systems[models.GAN]["accuracy"]
    return [
        Claim(
            f"Hanman-Rényi-Tsallis features and the Hanman classifier with learned β reach {_CLAIMED}",
            spread(ours),
            f"the commonest grade: {spread(guess)}",
            reaches(ours, _CLAIMED),
        ),
        *(versus(f"They beat {name}", ours, name, row[name]) for name in models.CONTROLS),
        versus("They beat a CNN", ours, "DenseNet-RBFNN", accuracy[models.DENSENET]["RBFNN"]),
        versus("Learning β helps", ours, "β = 1", row[models.HANMAN]),
        versus("GAN-InfoNet beats a guess", fixed, "the commonest grade", guess),
        versus("Learning γ helps", systems[models.GAN_LEARNT]["accuracy"], f"γ = {GAMMA}", fixed),
    ]


def _by_classifier(table: Table) -> Table:
    """With the classifiers as rows, they share a scale for each kind of feature."""
    classifiers = next(iter(table.rows.values()))
    panels = {name.replace(", ", ",\n"): row for name, row in table.rows.items()}
    return Table(
        table.title, {each: {name: row[each] for name, row in panels.items()} for each in classifiers}
    )


def _few(examples: list[Example], each: int) -> list[Example]:
    """One photo of `each` patients of every grade."""
    patients = list({example.patient: example for example in examples}.values())
    grades = range(len(RETINOPATHY.names))
    return [example for grade in grades for example in [e for e in patients if e.label == grade][:each]]
