"""Two replicas on PostgreSQL, Mosquitto and S3."""

import json
import queue
import random
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cloud_trainer.hub import images, releases
from cloud_trainer.hub.backup import backup, restore
from cloud_trainer.hub.drift import check
from cloud_trainer.hub.fleet import fleet
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.keys import create_keys
from cloud_trainer.hub.services.gateway import Gateway
from cloud_trainer.hub.store.queries import results_page
from cloud_trainer.hub.store.tables import metadata
from edge_agent.bundle import digest
from edge_agent.errors import DiascreenError
from edge_agent.identity import enroll
from edge_agent.identity.token import Token
from edge_agent.uplink import MqttTransport
from edge_agent.wire import topics
from edge_agent.wire.v1.gateway_pb2 import ListRequest
from edge_agent.wire.v1.learning_pb2 import Features, ImageChunk, ListWantedRequest
from edge_agent.wire.v1.learning_pb2_grpc import LearningStub
from edge_agent.wire.v1.releases_pb2 import FetchRequest, Trial, WatchRequest
from edge_agent.wire.v1.releases_pb2_grpc import ReleasesStub
from tests.cloud_trainer.hub import servers
from tests.fleet import RunningHub, batch_of, deliver, eventually, graded, inert_bundle, png, read_of


def configure(home, **settings):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items()))


def subscriptions(replica):
    return replica.log.read_text().count("Subscribed to the broker")


def was_ignored(cluster, member):
    return any(f"a message from '{member.name}'" in replica.log.read_text() for replica in cluster.replicas)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    root, ports = tmp_path_factory.mktemp("cluster"), (servers.free_port(), servers.free_port())
    create_keys(root / "keys")
    with ExitStack() as stack:
        new_database, bucket = stack.enter_context(servers.postgresql()), stack.enter_context(servers.s3())
        broker = stack.enter_context(ExitStack())
        broker.enter_context(servers.mosquitto(root / "keys", *ports))
        shared = {"database": new_database("hub"), "parts": f"{bucket}/parts"}
        replicas = [RunningHub(root / name / "hub", "--mqtt-port", str(ports[0])) for name in "ab"]
        for replica in replicas:
            shutil.copytree(root / "keys", replica.home / "keys")
            configure(replica.home, **shared, broker="127.0.0.1", broker_port=ports[1])
        with ThreadPoolExecutor() as pool:  # at once, so that both find an empty database
            list(pool.map(stack.enter_context, replicas))
        eventually(lambda: all(map(subscriptions, replicas)))

        def restart_broker():
            broker.close()
            broker.enter_context(servers.mosquitto(root / "keys", *ports))

        yield SimpleNamespace(
            replicas=replicas,
            ports=ports,
            bucket=bucket,
            new_database=new_database,
            restart_broker=restart_broker,
        )
    assert not any("Traceback" in replica.log.read_text() for replica in replicas)


@pytest.fixture
def hub(cluster):
    return cluster.replicas[0]


def at(replica, member):
    """The member, as a load balancer might route it."""
    member.grpc_port = replica.grpc_port
    return member


def test_the_migrations_build_the_schema_on_postgresql(hub):
    with Hub(hub.home) as state, state.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_follower_misses_nothing_while_replicas_commit_at_once(cluster, hub, site):
    devices = [at(replica, hub.new_member(site)) for replica in cluster.replicas * 2]
    names, seen = [f"{n}" for n in range(120)], []
    with ThreadPoolExecutor(6) as pool:
        sent = [
            pool.submit(deliver, devices[(n + copy) % 4], batch_of(graded(name)))
            for n, name in enumerate(names)
            for copy in (0, 1)
        ]
        while len(seen) < len(names):
            with closing(hub.gateway(site).follow()) as changes:  # it stops and resumes as they write
                fresh = [
                    next(changes).result.scan_id for _ in range(min(30, len(names) - len(seen)) + bool(seen))
                ]
            seen += fresh[bool(seen) :]  # the last one was not finished, and comes again
    assert all(future.result().acknowledged for future in sent)
    assert sorted(seen) == sorted(names)


def test_a_query_keeps_a_scan_that_is_read_while_it_runs(hub, site):
    device = hub.new_member(site)
    deliver(device, batch_of(graded("a")))

    def interrupted(connection, sites, request):
        @sa.event.listens_for(connection, "after_cursor_execute", once=True)
        def meanwhile(*_):
            deliver(device, batch_of(read_of("a", "severe")))

        return results_page(connection, sites, request)

    with Hub(hub.home) as state:
        page = Gateway(state, None)._read("gateway", "list-results", interrupted, [site], ListRequest())
    assert [record.result.scan_id for record in page.records] == ["a"]


def test_a_token_works_once_across_replicas(cluster, hub, site, tmp_path):
    token = Token.decode(hub.invite(site))
    with ThreadPoolExecutor() as pool:
        tries = [
            pool.submit(enroll, replace(token, grpc_port=replica.grpc_port).encode(), tmp_path / f"{n}")
            for n, replica in enumerate(cluster.replicas * 2)
        ]
    assert sum("has been used" in str(attempt.exception()) for attempt in tries) == 3


def test_reads_visits_drift_and_erasure_work_on_postgresql(hub, site):
    device, gateway = hub.new_member(site), hub.gateway(site)
    eyes = [graded(eye, patient_id="1", eye=eye, picked_for_review=True) for eye in ("left", "right")]
    deliver(
        device, batch_of(read_of("left", "mild"), *eyes, *(graded(f"{n}", 3 * (n > 38)) for n in range(60)))
    )
    assert [visit.outcome for visit in gateway.visits(to_review=True)] == ["routine"]
    assert gateway.add_reads([("right", "severe", "x"), ("\0", "mild", "x")]).keys() == {1}
    assert gateway.correct("0", patient_id="1").result.patient_id == "1"
    assert [visit.outcome for visit in gateway.visits(patient_id="1")] == ["refer"]
    assert gateway.erase(site, "1") == 3
    with Hub(hub.home) as state:
        deliver(device, batch_of(graded("last", 3)))
        check(state.database)
        assert "referable" in next(fleet(state.database, site))["alerts"][0]


def test_a_release_reaches_another_replicas_device_through_s3(cluster, hub, site):
    backbone = random.Random(0).randbytes(600_000)
    with at(cluster.replicas[1], hub.new_member(site)).channel() as link:
        watch = ReleasesStub(link).Watch(WatchRequest(), timeout=120)
        assert not next(watch).releases
        hub.release(inert_bundle(backbone=backbone), site)
        assert next(watch).releases
        chunks = ReleasesStub(link).Fetch(FetchRequest(digest=digest(backbone), offset=7), timeout=120)
        assert b"".join(chunk.content for chunk in chunks) == backbone[7:]
    assert not (hub.home / "parts").exists()


def test_what_one_replica_took_in_another_rolls_back_and_erases(cluster, hub, site):
    device, bundle = hub.new_member(site), inert_bundle()
    number = hub.release(bundle, site).number
    deliver(device, batch_of(graded("a", patient_id="p"), read_of("a", "mild")))
    with at(cluster.replicas[1], device).channel() as link, Hub(hub.home) as state:
        learning = LearningStub(link)
        (wanted,) = learning.ListWanted(ListWantedRequest(images=True), timeout=120).scans
        assert (wanted.releases, wanted.image) == ([number], True)
        learning.AddFeatures(
            Features(scan_id="a", backbone_id=bundle.backbone_id, features=b"00"), timeout=120
        )
        learning.ShareImage(iter([ImageChunk(scan_id="a", preparation="{}", content=png())]), timeout=120)
        (image,) = images.shared(state, "retina", [site])
        assert digest(images.read(state, image)) == image.digest
        hub.gateway(site).erase(site, "p")
        with pytest.raises(OSError, match="FileNotFound"):
            images.read(state, image)
        ReleasesStub(link).Report(Trial(release=number, failure="It crashed."), timeout=120)
        assert [entry.state for entry in releases.history(state, site=site)] == ["rolled-back", "live"]


def test_replicas_share_mosquittos_batches_and_outlast_it_and_each_other(cluster, hub, site, connect):
    def send(names):
        client = connect(device).ready()
        for batch in (batch_of(graded(name)) for name in names):
            assert client.deliver(batch).acknowledged == [batch.items[0].id]  # a second receipt would show

    device = hub.new_member(site)
    hub.gateway(site)
    send("abcd")
    before = [subscriptions(replica) for replica in cluster.replicas]
    cluster.restart_broker()
    eventually(lambda: all(subscriptions(r) > n for r, n in zip(cluster.replicas, before, strict=True)))
    for replica, names in zip(cluster.replicas, ("ef", "gh"), strict=True):
        count = subscriptions(replica)
        replica.stop(signal.SIGKILL)
        send(names)
        replica.start("--grpc-port", str(replica.grpc_port))
        eventually(lambda replica=replica, count=count: subscriptions(replica) > count)
    assert "".join(result.scan_id for result in hub.results(site)) == "abcdefgh"


def test_the_agents_own_transport_works_through_mosquitto(hub, site):
    answers, batch = queue.Queue(), batch_of(*(graded(f"{n}", features=bytes(512)) for n in range(500)))
    with closing(MqttTransport(hub.new_member(site), answers.put)) as transport:
        assert answers.get(timeout=60).epoch
        transport.send(batch)
        assert len(answers.get(timeout=60).acknowledged) == 500


def test_on_mosquitto_no_member_reads_or_writes_as_another(cluster, hub, site, connect, stranger):
    owner = connect(hub.new_member(site)).ready()
    others = [hub.new_member(f"{site}-2"), hub.new_member(site, role="gateway"), stranger("token")]
    clients = [connect(member, client_id=owner.name).ready() for member in others]
    for client in clients:
        for topic in ("#", topics.receipts(owner.name), f"$share/hub/{topics.batches('+')}"):
            client.subscribe(topic)  # Mosquitto grants any subscription, and filters what it sends
        for topic in (topics.batches(owner.name), topics.receipts(owner.name)):
            client.publish(batch_of(graded("forged")), topic)
    for client in clients[1:]:
        client.publish(batch_of(graded("not a device")))
        eventually(lambda client=client: was_ignored(cluster, client))

    batch = batch_of(graded("own"))
    assert owner.deliver(batch).acknowledged == [batch.items[0].id]
    assert not clients[0].deliver(batch_of()).acknowledged  # so it had heard nothing before
    assert [result.scan_id for result in hub.results(site)] == ["own"]


@pytest.mark.parametrize("kind", ["no certificate", "foreign", "expired"])
def test_mosquitto_needs_a_valid_certificate(stranger, connect, kind):
    assert connect(stranger(kind)).next() == "closed"


def test_mosquittos_listener_for_the_hub_takes_no_member(cluster, hub, site, connect, monkeypatch):
    device = hub.new_member(site)
    monkeypatch.setattr(hub, "mqtt_port", cluster.ports[1])
    assert connect(device).next() == "closed"


def test_revoking_takes_effect_on_an_open_mosquitto_link(cluster, hub, site, connect):
    device = hub.new_member(site)
    client = connect(device).ready()
    assert client.deliver(batch_of(graded("before"))).acknowledged
    hub.revoke(device)
    client.publish(batch_of(graded("after")))
    eventually(lambda: was_ignored(cluster, device))
    assert [result.scan_id for result in hub.results(site)] == ["before"]


@pytest.mark.parametrize("target", ["sqlite", "postgresql"])
def test_a_live_backup_restores_anywhere(cluster, hub, site, tmp_path, target):
    device = hub.new_member(site)
    epoch = deliver(device, batch_of(graded("a"), read_of("a", "severe"))).epoch
    number = hub.release(inert_bundle(head=site.encode()), site).number
    with Hub(hub.home) as state:
        backup(state, tmp_path / "backup")
    if target == "postgresql":
        configure(
            tmp_path / "hub", database=cluster.new_database("restored"), parts=f"{cluster.bucket}/restored"
        )
    restore(tmp_path / "backup", tmp_path / "hub")
    with pytest.raises(DiascreenError, match="in use"):
        restore(tmp_path / "backup", tmp_path / "hub")
    with RunningHub(tmp_path / "hub") as restored:
        assert deliver(at(restored, device), batch_of(graded("b"))).epoch != epoch
        assert [record.outcome for record in restored.gateway(site).results()] == ["refer", "routine"]
        with device.channel() as link:
            chunks = ReleasesStub(link).Fetch(FetchRequest(digest=digest(site.encode())), timeout=120)
            assert next(chunks).content == site.encode()
        assert restored.release(inert_bundle(), site).number > number + 1
