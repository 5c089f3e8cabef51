"""The EB-OLM paper's information-set features, classifiers and forecaster. No torch.

Equation numbers are that paper's. docs/methods/information-sets.md names each departure.
"""

from cloud_trainer.infosets.classifier import HanmanClassifier
from cloud_trainer.infosets.deep import deep_features
from cloud_trainer.infosets.escalation import BlockEscalation
from cloud_trainer.infosets.forecaster import Forecaster
from cloud_trainer.infosets.gan import GanInfoNet
from cloud_trainer.infosets.predictor import HeartPredictor
from cloud_trainer.infosets.rough import RoughSet, decompose
from cloud_trainer.infosets.windows import window_features

__all__ = [
    "BlockEscalation",
    "Forecaster",
    "GanInfoNet",
    "HanmanClassifier",
    "HeartPredictor",
    "RoughSet",
    "decompose",
    "deep_features",
    "window_features",
]
