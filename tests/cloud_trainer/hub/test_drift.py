import csv
import random
from types import SimpleNamespace

import numpy as np
import pytest

from cloud_trainer.hub import drift, invites
from cloud_trainer.hub.fleet import fleet
from cloud_trainer.hub.ingest import ingest
from cloud_trainer.hub.store.database import Endpoint
from edge_agent import Screener
from edge_agent.bundle import Bundle
from tests.fleet import batch_of, graded, ungraded


class Camera:
    """Four alike photos a patient, whose features vary in a few directions."""

    def __init__(self, state):
        state.database.set_endpoint(Endpoint("127.0.0.1", 1, 2))
        invites.invite(state, ["north"], "device")
        self._database, self._random, self._patients = state.database, np.random.default_rng(0), 0
        self._name = next(fleet(state.database))["name"]
        self._directions = self._random.normal(size=(8, 64)) / 3

    def screen(self, patients, shift=0.0, dark=0.05, ill=0.1, **fields):
        chance, results = self._random, []
        for patient in range(self._patients, self._patients + patients):
            own, grade = chance.normal(size=8) @ self._directions + shift, 3 * (chance.random() < ill)
            for photo in range(4):
                features = (own + chance.normal(size=64) / 4).astype("<f2").tobytes()
                scan = {"scan_id": f"{patient}-{photo}", "patient_id": f"{patient}"}
                result = graded(grade=grade, features=features, **scan | fields)
                results.append(
                    ungraded(screened_at=result.screened_at, **scan) if chance.random() < dark else result
                )
        self._patients += patients
        for start in range(0, len(results), 400):
            ingest(self._database, "north", self._name, batch_of(*results[start : start + 400]))

    def alerts(self):
        drift.check(self._database)
        return [alert.split()[4].rstrip(",") for alert in next(fleet(self._database))["alerts"]]


@pytest.fixture
def camera(state):
    return Camera(state)


def test_a_steady_device_raises_nothing(camera):
    camera.screen(400)
    assert camera.alerts() == []


@pytest.mark.parametrize("before", [60, 75])
@pytest.mark.parametrize(
    ("change", "signal"),
    [({"shift": 0.4}, "unfamiliar"), ({"dark": 0.6}, "ungradable"), ({"ill": 0.8}, "referable")],
)
def test_a_change_is_raised_even_if_a_backlog_has_since_made_it_usual(camera, before, change, signal):
    camera.screen(before)
    camera.screen(120, **change)
    assert camera.alerts() == [signal]


def test_a_new_model_is_not_drift(camera):
    camera.screen(60)
    camera.screen(60, shift=2, ill=0.8, model="tuned", backbone_id="new")
    assert camera.alerts() == []


def test_swapping_one_real_camera_for_another_raises_an_alert(data):
    screener = Screener(Bundle.open("retina"))

    def screen(name, patients):
        photos = {
            row["patient"]: row["file"]
            for row in csv.DictReader((data / name / "labels.csv").read_text().splitlines())
        }
        chosen = random.Random(0).sample(sorted(photos), patients)
        return [
            SimpleNamespace(**vars(screener.screen(data / name / photos[one])), visit=name + one)
            for one in chosen
        ]

    first, second = screen("deepdrid", 60), screen("idrid", 20)
    assert not drift.compare(first[:40], first[40:])["unfamiliar"][2]
    assert drift.compare(first[:40], second)["unfamiliar"][2]
