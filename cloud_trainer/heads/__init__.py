"""Heads: the small, tunable models that turn features into class probabilities. No torch."""

from cloud_trainer.heads.head import BASES, Head
from cloud_trainer.heads.rbfnn import RBFNN
from cloud_trainer.heads.samples import Samples

__all__ = ["BASES", "RBFNN", "Head", "Samples"]
