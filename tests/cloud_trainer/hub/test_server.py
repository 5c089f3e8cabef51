import shutil
import signal
import subprocess
import sys

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.server import interface_for, serve
from edge_agent.errors import DiascreenError
from edge_agent.identity import Identity, enroll
from edge_agent.wire.v1.gateway_pb2 import ListRequest
from edge_agent.wire.v1.gateway_pb2_grpc import GatewayStub
from edge_agent.wire.v1.releases_pb2 import WatchRequest
from edge_agent.wire.v1.releases_pb2_grpc import ReleasesStub
from tests.fleet import RunningHub, batch_of, deliver, graded, inert_bundle


def test_a_hub_survives_a_kill_and_a_restore(tmp_path):
    def read(cursor=""):
        with gateway.channel() as link:
            return GatewayStub(link).ListResults(ListRequest(cursor=cursor), timeout=20).records

    with RunningHub(tmp_path / "hub") as hub:
        device, gateway = hub.new_member("north"), hub.new_member("north", role="gateway")
        epoch = deliver(device, batch_of(graded("a"))).epoch
        token = hub.invite("north")
        hub.stop(signal.SIGKILL)
        shutil.copytree(hub.home, tmp_path / "backup")

        hub.start()
        assert (hub.grpc_port, hub.mqtt_port) == (device.grpc_port, device.mqtt_port)
        assert deliver(device, batch_of(graded("b"))).epoch == epoch
        first, second = read()
        enroll(token, tmp_path / "late")
        lost = hub.release(inert_bundle())
        with device.channel() as link:
            watch = ReleasesStub(link).Watch(WatchRequest(), timeout=30)
            next(watch)
            assert hub.stop() == 0

        shutil.rmtree(hub.home)
        (tmp_path / "backup").rename(hub.home)
        hub.start("--restored")
        assert deliver(device, batch_of(graded("c"))).epoch != epoch
        assert [record.result.scan_id for record in read(second.cursor)] == [first.result.scan_id, "c"]
        assert hub.release(inert_bundle()).number > lost.number
        with pytest.raises(DiascreenError, match="no record of this token"):
            enroll(token, tmp_path / "again")
        assert deliver(Identity(tmp_path / "late"), batch_of(graded("d"))).acknowledged
        hub.revoke(Identity(tmp_path / "late"))  # so the hub knows it again
    assert "Traceback" not in hub.log.read_text()


def test_health_follows_the_database(tmp_path):
    with RunningHub(tmp_path / "hub") as hub, Hub(hub.home) as state, hub.new_member("a").channel() as link:
        statuses = HealthStub(link).Watch(HealthCheckRequest(), timeout=60)
        assert next(statuses).status == HealthCheckResponse.SERVING
        for rename, status in (("hub RENAME TO gone", "NOT_SERVING"), ("gone RENAME TO hub", "SERVING")):
            with state.database.appending() as connection:
                connection.exec_driver_sql(f"ALTER TABLE {rename}")
            assert next(statuses).status == getattr(HealthCheckResponse, status)


def test_one_home_runs_one_hub(hub):
    with Hub(hub.home) as state, pytest.raises(DiascreenError, match="already running"):
        serve(state, pytest.fail)


@pytest.mark.parametrize("port", ["grpc_port", "mqtt_port"])
def test_a_port_in_use_is_an_error_and_is_never_shared(hub, tmp_path, port):
    flags = {"grpc_port": 0, "mqtt_port": 0, port: getattr(hub, port)}
    with Hub(tmp_path, create=True, **flags) as state, pytest.raises(DiascreenError, match="Cannot listen"):
        serve(state, pytest.fail)


def test_only_a_name_that_others_can_dial_opens_the_hub_to_the_network():
    assert [interface_for(host) for host in ("localhost", "127.0.0.1", "::1")] == ["127.0.0.1"] * 2 + ["::1"]
    assert {interface_for(host) for host in ("hub.example.org", "192.0.2.1")} <= {"::", "0.0.0.0"}


def test_the_hub_imports_no_model_runtime():
    code = "import sys, cloud_trainer.hub.server; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60).split()
    assert not {"torch", "cv2", "onnxruntime"} & set(modules)
