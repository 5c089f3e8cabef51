"""Months of synthetic screening at three clinics, one of which changes its camera."""

from datetime import datetime, timedelta, timezone

import numpy as np
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding

from cloud_trainer.hub import drift, invites, releases
from cloud_trainer.hub.certificates import new_key
from cloud_trainer.hub.fleet import fleet
from cloud_trainer.hub.ingest import ingest
from cloud_trainer.hub.members import in_good_standing
from cloud_trainer.hub.releases import trials
from cloud_trainer.hub.store.tables import results
from edge_agent.reads import RunningModel, StatusReport
from edge_agent.wire.v1.releases_pb2 import Shadow, Trial
from tests.fleet import batch_of, graded, inert_bundle, read_of, ungraded

SECRET = "never-shown"
HOSTILE = "<img src=x onerror=alert(1)>"
FIRST, TUNED, HELD = (inert_bundle(head).replace(name="densenet-rbf") for head in (b"1", b"2", b"3"))


class Device:
    def __init__(self, hub, site):
        self.hub, self.site, self._random = hub, site, np.random.default_rng(len(site))
        invites.invite(hub, [site], "device")
        (self.name,) = (row["name"] for row in fleet(hub.database, site) if row["state"] == "invited")
        request = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([]))
        invites.admit(hub, self.name, request.sign(new_key(), SHA256()).public_bytes(Encoding.PEM))

    def report(self, bundle, pending, version="0.1.0", release=1):
        in_good_standing(self.hub.database, self.name)
        running = RunningModel(model=bundle.id, runtime="onnxruntime-cpu-fp32", release=release)
        self._send([StatusReport(software_version=version, pending=pending, models={"retina": running})])

    def screen(self, months_ago, bundle, sensitivity, patients=80, camera=0.0, read=True):
        """Half the patients are ill, and a tenth of the others are referred."""
        items, found = [], round(sensitivity * patients / 2)
        for number in self._random.permutation(patients):
            ill = number < patients / 2
            referred = number < found if ill else self._random.random() < 0.1
            scan_id = f"{SECRET}-{self._random.integers(2**60)}"
            whose = {"patient_id": scan_id, "accession": scan_id}
            drawn = {"picked_for_review": True, "review_probability": 1.0, "model": bundle.id}
            features = self._random.normal(camera, size=8).astype("<f2").tobytes()
            items.append(graded(scan_id, 3 * int(referred), features=features, **whose, **drawn))
            if read:
                items.append(read_of(scan_id, "severe" if ill else "mild", reader=SECRET))
            if self._random.random() < 0.05:
                items.append(ungraded(f"{scan_id}-dark", screened_at=items[0].screened_at, **whose))
        before = self.hub.database.state().last_position
        self._send(items)
        when = datetime.now(timezone.utc)
        for _ in range(months_ago):
            when = when.replace(day=1) - timedelta(days=10)
        with self.hub.database.writing() as connection:
            connection.execute(results.update().where(results.c.arrival > before).values(received_at=when))

    def _send(self, items):
        assert not ingest(self.hub.database, self.site, self.name, batch_of(*items)).refused


def populate(hub, months=4):
    """North's sensitivity falls with its new camera, and a tuned head mends it. South's stays low."""
    north, south, east = (Device(hub, site) for site in ("north", "south", "eastern"))
    releases.publish(hub, FIRST)
    swap = months // 3 + 1
    for ago in reversed(range(months)):
        if ago > swap:
            north.screen(ago, FIRST, 0.925 + 0.025 * (ago % 3 - 1))
        else:
            north.screen(ago, *((FIRST, 0.6) if ago >= swap - 1 and ago else (TUNED, 0.925)), camera=2)
    south.screen(0, FIRST, 0.5)
    east.screen(0, FIRST, 0.9, patients=10, read=False)
    drift.check(hub.database)

    figures = {"current": {"sensitivity": 0.6, "specificity": 0.91}, "p_value": 0.0004}
    figures["challenger"] = {"sensitivity": 0.92, "specificity": 0.88}
    record = {"data": {"sites": ["north"], "reads": 160, "left_out": {}}, "seed": 7, "figures": figures}
    tuned = releases.publish(hub, TUNED, "north", provenance=record, actor="retrain")
    shadow = Shadow(scans=50, newly_referred=9, newly_routine=1, score_shift=0.11)
    trials.record(hub, "north", north.name, Trial(release=tuned.number, shadow=shadow))
    trials.record(hub, "south", south.name, Trial(release=1))
    releases.publish(hub, HELD, "eastern")
    releases.rollback(hub, "retina", "eastern", HOSTILE)
    releases.publish(hub, HELD, "south", hold="It refers fewer patients.", actor="retrain")
    north.report(TUNED, 3, release=tuned.number)
    south.report(FIRST, 140, HOSTILE)
    return north, south, east
