import io
from dataclasses import dataclass

import numpy as np
import pytest

from cloud_trainer.heads import Head, Samples
from cloud_trainer.heads.bundling import head_parts
from cloud_trainer.heads.tuning import decision_for
from cloud_trainer.hub import releases
from cloud_trainer.hub.home import Hub
from cloud_trainer.retraining.candidate import Decider
from cloud_trainer.retraining.heads import retrain
from cloud_trainer.retraining.job import Job
from edge_agent.bundle import SELF_TEST, Bundle, Manifest
from edge_agent.decision import CLASSES
from tests.cloud_trainer.reads import graded, store


@dataclass
class World:
    """A hub whose fleet runs a head for which disease lies along feature 0. A camera may `shift` that."""

    hub: Hub
    task: str = "retina"
    drawn: int = 0

    def __post_init__(self):
        self.classes = CLASSES[self.task]
        samples = self.patients(600)
        head, spread = Head.fit("linear", samples, 0), [1.0] * 4
        manifest = Manifest(
            task=self.task,
            name="test",
            classes=self.classes.names,
            preparation={},
            check={},
            feature_spread=spread,
            decision=decision_for(head.probabilities(samples.features), samples, 0.9),
            training={},
        )
        test = np.load(io.BytesIO(Bundle.open("heart-risk").parts[SELF_TEST]))
        self.first = Bundle.build(manifest, head_parts(head, spread, test["tile"], test["features"]))
        releases.publish(self.hub, self.first, force=True)

    def patients(self, count, shift=0.0):
        self.drawn += 1
        rng = np.random.default_rng(self.drawn)
        sick, features = rng.random(count) < 0.4, rng.normal(size=(count, 4))
        features[:, 0] += 3 * sick + shift
        labels = np.where(sick, rng.choice(np.flatnonzero(self.classes.referable), count), 0)
        names = np.array([f"P{self.drawn}-{number}" for number in range(count)])
        return Samples(self.classes, features, labels, names, np.ones(count))

    def running(self, site="north"):
        return releases.running(self.hub, self.task, site)

    def read(self, samples, site="north", labels=None, **fields):
        bundle = self.running(site)
        cases = [
            graded(
                bool(referred),
                self.task,
                **{
                    "model": bundle.id,
                    "backbone_id": bundle.backbone_id,
                    "features": features.astype("<f2").tobytes(),
                    "patient_id": str(patient),
                }
                | fields,
            )
            for features, patient, referred in zip(
                samples.features, samples.patients, Decider.of(bundle).answers(samples).referred, strict=True
            )
        ]
        labels = labels or [self.classes.names[label] for label in samples.labels]
        store(self.hub, site, list(zip(cases, labels, strict=True)))

    def figures(self, shift, site="north"):
        return Decider.of(self.running(site)).answers(self.patients(3000, shift)).figures()

    def retrain(self, *sites, **options):
        outcomes = list(retrain(Job(self.hub, self.task, sites or ("north",), **options)))
        return outcomes if sites else outcomes[0]


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path / "hub", create=True) as opened:
        yield opened


@pytest.fixture
def world(hub, request):
    return World(hub, getattr(request, "param", "retina"))
