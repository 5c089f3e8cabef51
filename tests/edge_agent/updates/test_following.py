"""A device's parts against a real hub: rollout, amendments, and what retraining asks for."""

# ruff: noqa: E402
from tests.commands import needs_cloud

needs_cloud()

import io
import zipfile
from contextlib import closing
from dataclasses import replace
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest
import sqlalchemy as sa
from PIL import Image
from typer.testing import CliRunner

from cloud_trainer.heads.bundling import head_of, with_head
from cloud_trainer.hub import images, releases
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.store.embeddings import features_under
from cloud_trainer.hub.store.tables import embeddings, results
from edge_agent import Screener
from edge_agent.bundle import HEAD, MANIFEST, SELF_TEST, Bundle, digest
from edge_agent.cli.agent import app
from edge_agent.decision import RETINOPATHY
from edge_agent.desk import Desk
from edge_agent.result import Subject
from edge_agent.sandbox import Sandbox
from edge_agent.settings import AgentSettings
from edge_agent.store import Store
from edge_agent.updates import AmendmentFollower, Contributor, Models, ReleaseWatcher, ShadowRun, learning
from edge_agent.updates.link import fetcher
from edge_agent.updates.watcher import UP_TO_DATE
from edge_agent.wire.v1.learning_pb2 import WantedPage
from edge_agent.wire.v1.uplink_pb2 import Batch
from tests.edge_agent.threads import running
from tests.fleet import RunningHub, deliver, eventually, read_of


@pytest.fixture(scope="module")
def sandbox():
    with closing(Sandbox()) as sandbox:
        yield sandbox


class Clinic:
    """An enrolled device that has screened and delivered one photo each for patients secret-0 to secret-3."""

    def __init__(self, hub, site, home, sandbox, photo_files):
        self.hub, self.site, self.home, self.sandbox = hub, site, home, sandbox
        self.identity, self.store = hub.enrol(home, site), Store(home)
        self.models = Models(home, lambda: self.identity)
        self.shadow = ShadowRun(self.store, sandbox, self.models)
        desk = self.desk()
        self.results = [
            desk.commit(desk.screen(file, Subject(patient_id=f"secret-{n}")))
            for n, file in enumerate(photo_files[:4])
        ]
        self.ids = [result.scan_id for result in self.results]
        self.send()
        self.cursor = ""

    def close(self):
        self.store.close()

    def desk(self, **settings):
        return Desk(self.store, self.sandbox, AgentSettings(**settings), lambda: self.models)

    def send(self):
        self.store.outbox.settle(deliver(self.identity, Batch(items=self.store.outbox.pending(100))))

    def amend(self):
        with self.identity.channel() as channel:
            follower = AmendmentFollower(self.store, self.identity, print)
            self.cursor = follower.catch_up(channel, self.cursor)

    def contribute(self, cursor="", **settings):
        with self.identity.channel() as channel, Hub(self.hub.home) as hub:
            offer = releases.current(hub, self.site)
            assert not self.models.offer(offer, self.identity, fetcher(channel), self.shadow)
            contributor = Contributor(self.desk(**settings), self.models, self.identity, print)
            return contributor.catch_up(channel, cursor, Event())

    @property
    def runs(self):
        return self.models["retina"].bundle.manifest.name


@pytest.fixture
def clinic_at(site, starter, sandbox, photo_files, tmp_path):
    return lambda hub: closing(Clinic(hub, site, tmp_path / "home", sandbox, photo_files))


@pytest.fixture
def device(hub, clinic_at):
    with clinic_at(hub) as clinic:
        yield clinic


def referring_all(bundle):
    decision = bundle.manifest.decision.model_copy(update={"threshold": 0.0})
    return with_head(bundle, head_of(bundle, RETINOPATHY), decision).replace(name="cautious")


def test_a_device_reports_its_shadow_run_and_a_failed_self_test_rolls_the_site_back(hub, device, starter):
    states, routine = [], sum(not result.referable for result in device.results)
    watcher = ReleaseWatcher(device.models, device.identity, states.append, device.shadow)
    with running(watcher.run), running(watcher.tell), Hub(hub.home) as state:
        hub.release(referring_all(starter), device.site)
        (trial,) = eventually(lambda: releases.history(state, site=device.site)[0].trials)
        assert (device.runs, trial.shadow["scans"], trial.shadow["newly_routine"]) == ("cautious", 4, 0)
        assert trial.shadow["newly_referred"] == routine > 0

        hub.release(starter.replace({HEAD: b"not a graph"}), device.site)
        eventually(lambda: any(told.startswith("Refused") for told in states) and states[-1] == UP_TO_DATE)
        history = releases.history(state, site=device.site)
        assert [entry.state for entry in history] == ["superseded", "rolled-back", "live"]
        assert (device.runs, device.models.running()["retina"].release) == ("cautious", history[2].number)

        releases.rollback(state, "retina", device.site, "By hand.")
        eventually(lambda: device.runs == "starter")


def test_a_new_head_for_the_retina_starter_is_under_100_kb():
    old = Bundle.open("retina")
    new = referring_all(old)
    kept = set(old.parts.values()) - {old.parts[name] for name in (HEAD, MANIFEST, SELF_TEST)}
    assert 0 < sum(len(part) for part in new.parts.values() if part not in kept) < 98_000  # and its statement


def test_a_device_with_no_link_installs_a_signed_file_and_no_other(hub, device, starter, tmp_path):
    def install(name):
        return CliRunner().invoke(
            app, ["install", str(tmp_path / name), "--home", str(device.home), "--json"]
        )

    new = referring_all(starter)
    with Hub(hub.home) as state:
        for name, bundle, site in (
            ("old", starter.replace(name="old"), device.site),
            ("new", new, device.site),
            ("foreign", new, f"{device.site}-other"),
        ):
            hub.release(bundle, site)
            releases.pack(state, site, tmp_path / name)
    with zipfile.ZipFile(tmp_path / "new") as good, zipfile.ZipFile(tmp_path / "tampered", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name)[:: -1 if name == digest(new.parts[MANIFEST]) else 1])
    new.write(tmp_path / "unsigned")
    for name, fault in (
        ("tampered", "not the one"),
        ("unsigned", "signed releases"),
        ("foreign", "another site"),
    ):
        assert fault in str(install(name).exception)
        assert device.runs == "starter"
    assert '"scans": 4' in install("new").stdout
    assert device.runs == "cautious"
    assert "not newer" in str(install("old").exception)
    assert device.runs == "cautious"


def test_a_site_with_its_own_head_embeds_its_reviewed_photos_under_the_fleets_new_backbone(
    clinic_at, starter, photo_files, tmp_path
):
    new = starter.replace(name="new", preparation=starter.manifest.preparation | {"surround": 0.1})
    with RunningHub(tmp_path / "hub") as hub, clinic_at(hub) as device, Hub(hub.home) as state:

        def features():
            with state.database.reading() as connection:
                query = sa.select(results.c.scan_id, features_under(new.backbone_id))
                return {scan_id: found for scan_id, found in connection.execute(query) if found}

        gateway = hub.gateway(device.site)
        hub.release(starter.replace(name="own"), device.site)
        gateway.add_reads([(device.ids[0], "severe", "grader")])
        cursor = device.contribute()
        hub.release(new)
        gateway.add_reads([(device.ids[1], "mild", "grader")])
        device.contribute(cursor)
        assert device.runs == "own"
        assert features() == {device.ids[n]: Screener(new).screen(photo_files[n]).features for n in (0, 1)}
        assert features()[device.ids[0]] != device.results[0].features
        assert device.shadow(Screener(new))["scans"] == 4

        gateway.erase(device.site, "secret-0")
        with state.database.reading() as connection:
            assert connection.scalars(sa.select(embeddings.c.scan_id)).all() == [device.ids[1]]


def test_only_a_site_that_opts_in_shares_and_erasure_deletes_the_image(hub, device, photo_files, monkeypatch):
    monkeypatch.setattr(learning, "CHUNK_BYTES", 1000)
    gateway = hub.gateway(device.site)
    gateway.add_reads([(device.ids[0], "severe", "grader"), (device.ids[1], "mild", "grader")])
    with Hub(hub.home) as state:
        device.contribute()
        assert images.shared(state, "retina", [device.site]) == []
        device.contribute(share_images=True)
        first, second = sorted(images.shared(state, "retina", [device.site]), key=lambda it: it.patient_id)
        assert (first.label, second.label) == ("severe", "mild")
        prepared = device.models["retina"].task.prepare(photo_files[0].read_bytes())
        assert np.array_equal(Image.open(io.BytesIO(images.read(state, first))), prepared.picture)

        gateway.erase(device.site, "secret-0")
        assert images.shared(state, "retina", [device.site]) == [second]
        assert [digest(file.read_bytes()) for file in (hub.home / "images").iterdir()] == [second.digest]
        assert (images.withdraw(state, device.site), list((hub.home / "images").iterdir())) == (1, [])


def test_a_photo_that_the_gate_or_a_grader_refused_is_never_shared(hub, device, photo_files, monkeypatch):
    desk = device.desk()
    refused = desk.commit(desk.screen(photo_files[5], Subject(), refusal="It is not a retina.")).scan_id
    device.send()
    hub.gateway(device.site).add_reads([(refused, "mild", "grader"), (device.ids[0], "ungradable", "grader")])
    device.contribute(share_images=True)

    page = WantedPage(scans=[{"scan_id": refused, "image": True}])
    asking = SimpleNamespace(ListWanted=lambda *_, **__: page)
    monkeypatch.setattr(learning, "LearningStub", lambda _: asking)  # it has no way to take an image
    device.contribute(share_images=True)
    with Hub(hub.home) as state:
        assert images.shared(state, "retina", [device.site]) == []


def test_a_gateways_read_correction_and_erasure_reach_the_device(hub, device):
    gateway, cases = hub.gateway(device.site), device.store.cases
    gateway.add_reads([(device.ids[0], "proliferative", "grader")])
    gateway.correct(device.ids[1], patient_id="someone else")
    gateway.erase(device.site, "secret-2")
    device.amend()
    assert device.ids[0] in [case.result.scan_id for case in cases.waiting("alert", 9)]
    assert cases.find(device.ids[1]).result == replace(device.results[1], patient_id="someone else")
    assert (cases.find(device.ids[2]), device.store.outbox.pending(9)) == (None, [])
    files = [file for file in device.home.rglob("*") if file.is_file()]
    assert not [file for file in files if b"secret-2" in file.read_bytes() or file.name == device.ids[2]]


def test_the_device_and_the_hub_agree_on_whichever_read_came_last(hub, device):
    gateway, scan_id = hub.gateway(device.site), device.ids[0]

    def labels():
        device.amend()
        (record,) = gateway.results(patient_id="secret-0")
        return device.store.cases.find(scan_id).label, record.label

    for _ in range(2):
        device.store.cases.add_read(read_of(scan_id, "mild"))
    device.send()
    gateway.add_reads([(scan_id, "moderate", "grader")])
    assert labels() == ("moderate", "moderate")
    device.store.cases.add_read(read_of(scan_id, "proliferative"))
    gateway.add_reads([(scan_id, "no_retinopathy", "grader")])
    assert labels() == ("proliferative", "no_retinopathy")
    device.send()
    assert labels() == ("proliferative", "proliferative")
