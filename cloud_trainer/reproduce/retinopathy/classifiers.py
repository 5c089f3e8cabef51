"""Each classifier on each kind of feature, for one draw of the training patients."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from cloud_trainer.heads import RBFNN
from cloud_trainer.infosets import BlockEscalation, GanInfoNet, HanmanClassifier, RoughSet, deep_features
from cloud_trainer.infosets.deep import GAMMA, KINDS
from cloud_trainer.metrics import Array, Labels
from cloud_trainer.reproduce.retinopathy.features import Stacks

WINDOWS, DENSENET, BY_MAP = "Hanman-Rényi-Tsallis", "DenseNet", "DeepInfoNet, membership, a feature a map"
PUBLISHED, HANMAN, LEARNT = "Hanman, as published", "Hanman", "Hanman, learned β"
CONTROLS = ("forest", "k-NN", "naive Bayes")
GAN, GAN_LEARNT = f"GAN-InfoNet, γ = {GAMMA}", "GAN-InfoNet, learned γ"
COMMONEST = "Always the commonest grade"
_ITERATIONS = 50  # of learning β, and of the RBFNN's descent


def feature_sets(windows: Array, embeddings: Array, stacks: Stacks) -> dict[str, Array]:
    return {
        WINDOWS: windows,
        **{f"DeepInfoNet, {k}": np.hstack([deep_features(each, k) for each in stacks.blocks]) for k in KINDS},
        BY_MAP: np.hstack([deep_features(each, "membership", average="cells") for each in stacks.blocks]),
        "Rough": RoughSet.of(stacks.smooth, stacks.rough).features(),
        DENSENET: embeddings,
    }


class Draw:
    """Learns from the rows in `fit`, and grades those in `test`."""

    def __init__(
        self, labels: Labels, patients: NDArray[np.str_], fit: Labels, test: Labels, seed: int, quick: bool
    ) -> None:
        self._labels, self._patients, self._fit, self._test = labels[fit], patients[fit], fit, test
        self._seed, self._quick = seed, quick

    def classifiers(self, name: str, features: Array) -> Iterator[tuple[str, Labels]]:
        seed, iterations = self._seed, 1 if self._quick else _ITERATIONS
        if name != DENSENET:  # whose features are principal components, and keep their own scales
            features = StandardScaler().fit(features[self._fit]).transform(features)
        learning = HanmanClassifier(learn_beta=True, iterations=iterations, random_state=seed)
        yield PUBLISHED, self._grades(HanmanClassifier(rule="published"), features)
        yield HANMAN, self._grades(HanmanClassifier(random_state=seed), features)
        yield LEARNT, self._grades(learning, features)
        forest = RandomForestClassifier(3 if self._quick else 100, random_state=seed)
        for control, model in zip(CONTROLS, (forest, KNeighborsClassifier(), GaussianNB()), strict=True):
            yield control, self._grades(model, features)
        yield (
            "RBFNN",
            self._grades(RBFNN(steps=iterations, random_state=seed), features, groups=self._patients),
        )

    def systems(self, stacks: Stacks) -> Iterator[tuple[str, Labels, dict[str, float]]]:
        """With each, anything that it chose for itself."""
        blocks = [deep_features(each, "membership") for each in stacks.blocks]
        starts = np.cumsum([block.shape[1] for block in blocks[:-1]]).tolist()
        escalation = BlockEscalation(starts=starts, random_state=self._seed)
        grades = self._grades(escalation, np.hstack(blocks), groups=self._patients)
        yield "DeepInfoNet, escalating to 90% accuracy", grades, {"blocks": escalation.blocks_}
        last = stacks.blocks[-1]
        yield "GAN-InfoNet, as published", self._grades(GanInfoNet(rule="published"), last), {}
        yield GAN, self._grades(GanInfoNet(random_state=self._seed), last), {}
        learning = GanInfoNet(gamma="learn", iterations=0 if self._quick else 4, random_state=self._seed)
        yield GAN_LEARNT, self._grades(learning, last), {"γ": learning.gamma_}
        yield COMMONEST, np.full(len(self._test), np.bincount(self._labels).argmax()), {}

    def _grades(self, model: Any, features: Array, **options: NDArray[np.str_]) -> Labels:
        grades: Labels = model.fit(features[self._fit], self._labels, **options).predict(features[self._test])
        return grades
