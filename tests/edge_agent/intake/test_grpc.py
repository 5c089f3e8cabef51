import json
import re

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from edge_agent import DiascreenError
from edge_agent.intake.grpc import GrpcListener
from edge_agent.store import photos
from edge_agent.wire.v1.inference_pb2 import ModelInferRequest
from edge_agent.wire.v1.inference_pb2_grpc import GRPCInferenceServiceStub
from tests.conftest import ROOT
from tests.edge_agent.threads import running

SERVICE = "inference.GRPCInferenceService"


@pytest.fixture
def address(desk):
    listener = GrpcListener(desk, 0)
    with running(listener.run):
        yield listener.address


@pytest.fixture
def channel(address):
    with grpc.insecure_channel(address) as channel:
        grpc.channel_ready_future(channel).result(60)
        yield channel


@pytest.fixture
def client(address, channel):
    with triton.InferenceServerClient(address) as client:
        yield client


def infer(client, *scans, model="retina", name="scan", **parameters):
    tensor = triton.InferInput(name, [len(scans)], "BYTES")
    tensor.set_data_from_numpy(np.array(scans, dtype=object))
    answer = client.infer(model, [tensor], parameters=parameters, client_timeout=60)
    return [json.loads(each) for each in answer.as_numpy("result")]


def test_tritonclient_screens_a_batch_and_the_results_are_kept(client, desk, photo_files):
    large = photo_files[3].read_bytes() + bytes(5 * 2**20)  # past gRPC's usual limit
    good, bad = infer(client, large, b"not a photo", patient_id="007", eye="OS")
    assert (good["status"], good["patient_id"], good["eye"]) == ("ok", "007", "left")
    assert (bad["status"], bad["outcome"], bad["referable"]) == ("rejected", "retake", None)
    assert {result.scan_id for result in desk.store.results()} == {good["scan_id"], bad["scan_id"]}


def test_tritonclient_finds_the_model(client, desk):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("retina")
    assert not client.is_model_ready("retina", "another") and not client.is_model_ready("knee")
    model = client.get_model_metadata("retina")
    assert [(each.name, each.datatype) for each in (*model.inputs, *model.outputs)] == [
        ("scan", "BYTES"),
        ("result", "BYTES"),
    ]
    assert (client.get_server_metadata().name, model.versions) == (
        "diascreen",
        [desk.screeners()["retina"].bundle.id],
    )


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"model": "knee"}, "NOT_FOUND.*runs: retina"),
        ({"name": "image"}, "INVALID_ARGUMENT.*named 'scan'"),
        ({"eye": "both"}, "INVALID_ARGUMENT.*left or right"),
        ({"patient_id": 7}, "INVALID_ARGUMENT.*must be a string"),
        ({"patient_id": "7" * 300}, "INVALID_ARGUMENT.*over 255"),
    ],
)
def test_a_bad_request_says_what_is_wrong_and_keeps_nothing(client, desk, wrong, message):
    with pytest.raises(triton.InferenceServerException, match=message):
        infer(client, b"scan", **wrong)
    assert desk.store.count() == 0


def test_a_full_disk_is_an_error_to_retry(client, photo_files, monkeypatch):
    monkeypatch.setattr(photos, "RESERVE_BYTES", 2**60)
    with pytest.raises(triton.InferenceServerException, match=r"UNAVAILABLE.*too full"):
        infer(client, photo_files[0].read_bytes())


def test_typed_contents_are_answered_in_kind_and_raw_ones_need_lengths(channel, photo_files):
    photo, call = photo_files[0].read_bytes(), GRPCInferenceServiceStub(channel).ModelInfer
    tensor = {"name": "scan", "datatype": "BYTES", "shape": [1]}
    answer = call(
        ModelInferRequest(model_name="retina", inputs=[tensor | {"contents": {"bytes_contents": [photo]}}])
    )
    assert json.loads(answer.outputs[0].contents.bytes_contents[0])["status"] == "ok"
    with pytest.raises(grpc.RpcError, match="follow its length"):
        call(ModelInferRequest(model_name="retina", inputs=[tensor], raw_input_contents=[photo]))


def test_health_and_reflection_answer(channel):
    health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=SERVICE))
    assert health.status == health.SERVING
    reflected = ProtoReflectionDescriptorDatabase(channel)
    assert {SERVICE, "grpc.health.v1.Health"} <= set(reflected.get_services())
    assert "ModelInfer" in DescriptorPool(reflected).FindServiceByName(SERVICE).methods_by_name


def test_a_port_is_never_shared(address, desk):
    with pytest.raises(DiascreenError, match="another --grpc-port"):
        GrpcListener(desk, int(address.split(":")[1]))


def test_the_manuals_example_runs(address, channel, photo_files, tmp_path, monkeypatch):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/intake.md").read_text(), re.DOTALL)
    (tmp_path / "photo.jpg").write_bytes(photo_files[0].read_bytes())
    monkeypatch.chdir(tmp_path)
    exec(example.replace("127.0.0.1:8001", address), names := {})
    assert (names["result"]["status"], names["result"]["patient_id"]) == ("ok", "0042")
