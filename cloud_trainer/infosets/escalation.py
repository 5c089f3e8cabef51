"""DeepInfoNet's use of its blocks: a deeper one only where those before it fall short."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score

from cloud_trainer.infosets.classifier import HanmanClassifier
from cloud_trainer.infosets.estimator import ScoringClassifier
from cloud_trainer.metrics import Array


class BlockEscalation(ScoringClassifier):
    """Adds each block's features to those before it, until cross-validated accuracy reaches `required`.

    The blocks' features lie side by side in `X`; `starts` gives the first column of each but the first.
    `classifier` needs a `decision_function`, and is by default the Hanman classifier.

    Fitted: `blocks_`, how many it uses; `accuracies_`, of each try; and `classifier_`.
    """

    def __init__(
        self,
        classifier: ScoringClassifier | None = None,
        *,
        starts: Sequence[int] = (),
        required: float = 0.9,
        folds: int = 3,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.classifier = classifier
        self.starts = starts
        self.required = required
        self.folds = folds
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> "BlockEscalation":
        """`groups` names each row's patient, whom no fold then splits."""
        features, labels, seed = self._start(X, y)
        ends = [*self.starts, features.shape[1]]
        if (np.diff([0, *ends]) <= 0).any():
            raise ValueError(f"starts must rise, from above 0 to below X's {ends[-1]} feature(s)")
        classifier = HanmanClassifier(random_state=seed) if self.classifier is None else self.classifier
        folds = GroupKFold(self.folds, shuffle=True, random_state=seed)
        patients = np.arange(len(labels)) if groups is None else groups
        self.accuracies_: list[float] = []
        for end in ends:
            if end < ends[-1]:  # the last block is the last recourse, whatever its accuracy
                tries = cross_val_score(
                    classifier, features[:, :end], labels, groups=patients, cv=folds, error_score="raise"
                )
                self.accuracies_.append(float(tries.mean()))
                if tries.mean() >= self.required:
                    break
        self.blocks_ = ends.index(end) + 1
        self.classifier_ = clone(classifier).fit(features[:, :end], labels)
        return self

    def _scores(self, features: Array) -> Array:
        scores = self.classifier_.decision_function(features[:, : self.classifier_.n_features_in_])
        return np.column_stack([0 * scores, scores]) if scores.ndim == 1 else np.asarray(scores)
