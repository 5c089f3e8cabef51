"""The heads that are compared on the same features."""

from cloud_trainer.heads import Head, Samples
from cloud_trainer.metrics import Array, Labels

RBFNN, DENSE, SOFTMAX = "RBFNN, grown and pruned", "RBFNN, dense", "softmax"
HEADS = {RBFNN: "rbf", DENSE: "dense-rbf", SOFTMAX: "linear"}
WITH, WITHOUT = "CHE and Otsu", "neither"


def decisions(fitting: Samples, features: Array, seed: int) -> dict[str, Labels]:
    """Each head's likeliest class, with no tuning."""
    return {
        name: Head.fit(kind, fitting, seed).probabilities(features).argmax(axis=1)
        for name, kind in HEADS.items()
    }
