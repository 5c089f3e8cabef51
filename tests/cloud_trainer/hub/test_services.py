import random
from datetime import timedelta

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from edge_agent.bundle import digest
from edge_agent.bundle.signature import Release
from edge_agent.wire.limits import MAX_BATCH_BYTES, MAX_BATCH_ITEMS
from edge_agent.wire.v1.enrolment_pb2 import EnrollRequest, RenewRequest
from edge_agent.wire.v1.enrolment_pb2_grpc import EnrolmentStub
from edge_agent.wire.v1.gateway_pb2 import (
    AddReadsRequest,
    CorrectRequest,
    EraseRequest,
    Filter,
    FollowRequest,
    ListRequest,
)
from edge_agent.wire.v1.gateway_pb2_grpc import GatewayStub
from edge_agent.wire.v1.learning_pb2 import Features, ListWantedRequest
from edge_agent.wire.v1.learning_pb2_grpc import LearningStub
from edge_agent.wire.v1.releases_pb2 import FetchRequest, Trial, WatchRequest
from edge_agent.wire.v1.releases_pb2_grpc import ReleasesStub
from edge_agent.wire.v1.uplink_pb2 import ListAmendedRequest
from edge_agent.wire.v1.uplink_pb2_grpc import UplinkStub
from tests.fleet import batch_of, deliver, eventually, graded, inert_bundle

Code = grpc.StatusCode
CALLS = {
    "Enroll": lambda link: EnrolmentStub(link).Enroll(EnrollRequest(), timeout=20),
    "Renew": lambda link: EnrolmentStub(link).Renew(RenewRequest(), timeout=20),
    "ListAmended": lambda link: UplinkStub(link).ListAmended(ListAmendedRequest(), timeout=20),
    "ListVisits": lambda link: GatewayStub(link).ListVisits(ListRequest(), timeout=20),
    "AddReads": lambda link: GatewayStub(link).AddReads(AddReadsRequest(), timeout=20),
    "Correct": lambda link: GatewayStub(link).Correct(CorrectRequest(scan_id="a"), timeout=20),
    "Erase": lambda link: GatewayStub(link).Erase(EraseRequest(site="another", patient_id="1"), timeout=20),
    "Deliver": lambda link: UplinkStub(link).Deliver(batch_of(graded("a")), timeout=20),
    "Watch": lambda link: next(ReleasesStub(link).Watch(WatchRequest(), timeout=20)),
    "Fetch": lambda link: next(ReleasesStub(link).Fetch(FetchRequest(digest=digest(b"head")), timeout=20)),
    "Report": lambda link: ReleasesStub(link).Report(Trial(), timeout=20),
    "ListWanted": lambda link: LearningStub(link).ListWanted(ListWantedRequest(), timeout=20),
    "AddFeatures": lambda link: LearningStub(link).AddFeatures(Features(), timeout=20),
    "ShareImage": lambda link: LearningStub(link).ShareImage(iter([]), timeout=20),
    "ListResults": lambda link: GatewayStub(link).ListResults(ListRequest(), timeout=20),
    "Follow": lambda link: next(GatewayStub(link).Follow(FollowRequest(), timeout=20)),
}


def code_of(call, *arguments):
    try:
        call(*arguments)
    except grpc.RpcError as error:
        return error.code()
    return Code.OK


def codes(member):
    with member.channel() as link:
        return {name: code_of(call, link) for name, call in CALLS.items()}


def fetch(device, part_digest, offset=0):
    with device.channel() as link:
        chunks = ReleasesStub(link).Fetch(FetchRequest(digest=part_digest, offset=offset), timeout=20)
        return b"".join(chunk.content for chunk in chunks)


def list_results(gateway, **request):
    with gateway.channel() as link:
        return GatewayStub(link).ListResults(ListRequest(**request), timeout=20)


@pytest.mark.parametrize("kind", ["no certificate", "foreign", "expired"])
def test_a_client_without_a_valid_certificate_gets_nothing(hub, site, stranger, kind):
    assert set(codes(stranger(kind)).values()) == {Code.UNAVAILABLE}
    assert hub.results(site) == []


def test_each_role_reaches_only_its_own_calls(hub, site, stranger):
    hub.release(inert_bundle(), site)
    denied = dict.fromkeys(CALLS, Code.PERMISSION_DENIED)
    assert codes(stranger("token")) == denied | {"Enroll": Code.INVALID_ARGUMENT}
    assert codes(hub.new_member(site)) == denied | dict.fromkeys(
        ["Renew", "ListAmended", "Deliver", "Watch", "Fetch", "Report", "ListWanted"], Code.OK
    ) | dict.fromkeys(["AddFeatures", "ShareImage"], Code.INVALID_ARGUMENT)
    gateway = hub.new_member(site, role="gateway")
    assert codes(gateway) == denied | dict.fromkeys(
        ["Renew", "ListResults", "ListVisits", "Follow", "AddReads", "Correct"], Code.OK
    )


def test_a_certificate_that_expires_while_connected_stops_working(stranger):
    with stranger("device", life=timedelta(seconds=5)).channel() as link:
        assert code_of(CALLS["Deliver"], link) == Code.OK
        eventually(lambda: code_of(CALLS["Deliver"], link) == Code.PERMISSION_DENIED)


@pytest.mark.parametrize("role", ["device", "gateway"])
def test_revoking_ends_open_streams_and_refuses_every_call(hub, site, role):
    member = hub.new_member(site, role=role)
    with member.channel() as link:
        if role == "device":
            stream = ReleasesStub(link).Watch(WatchRequest(), timeout=30)
        else:
            stream = GatewayStub(link).Follow(FollowRequest(), timeout=30)
        next(stream)
        hub.revoke(member)
        assert code_of(next, stream) == Code.PERMISSION_DENIED
        assert {code_of(call, link) for call in CALLS.values()} == {Code.PERMISSION_DENIED}


def test_a_client_with_no_proto_files_finds_the_api_and_its_health(hub, site):
    with hub.new_member(site, role="gateway").channel() as link:
        assert HealthStub(link).Check(HealthCheckRequest(), timeout=20).status == HealthCheckResponse.SERVING
        described = ProtoReflectionDescriptorDatabase(link)
        assert "diascreen.v1.Gateway" in described.get_services()
        assert (
            "ListVisits"
            in DescriptorPool(described).FindServiceByName("diascreen.v1.Gateway").methods_by_name
        )


def test_a_device_learns_of_its_own_scans_reads_and_of_every_erasure_at_its_site(hub, site):
    device, neighbour = hub.new_member(site), hub.new_member(site)
    deliver(device, batch_of(graded("read"), graded("untouched"), graded("erased", patient_id="1")))
    deliver(neighbour, batch_of(graded("other"), graded("copy", patient_id="1")))
    deliver(device, batch_of(graded("copy", patient_id="1")))
    hub.gateway(site).add_reads([("read", "severe", "x"), ("other", "severe", "x")])
    hub.gateway(site).erase(site, "1")
    deliver(hub.new_member(elsewhere := f"{site}-2"), batch_of(graded("far", patient_id="1")))
    hub.gateway(elsewhere).erase(elsewhere, "1")
    with device.channel() as link:
        records = CALLS["ListAmended"](link).records
    assert sorted((r.result.scan_id, r.read.label, r.erased) for r in records) == [
        ("copy", "", True),
        ("erased", "", True),
        ("read", "severe", False),
    ]


def test_the_certificate_not_the_message_says_which_site(hub, site):
    device = hub.new_member(f"{site}-own")
    deliver(device, batch_of(graded("a", site=site, device="another")))
    assert hub.results(site) == []
    assert [(result.site, result.device) for result in hub.results(device.site)] == [
        (device.site, device.name)
    ]


def test_a_gateway_sees_only_the_sites_it_was_invited_to(hub, site):
    sites = [f"{site}-{letter}" for letter in "abc"]
    for one in sites:
        deliver(hub.new_member(one), batch_of(graded("same", patient_id="007", features=b"\0\0")))
    gateway = hub.new_member(*sites[:2], role="gateway")
    records = list_results(gateway, filter=Filter(patient_id="007")).records
    assert [record.result.site for record in records] == sites[:2]
    assert not any(record.result.features for record in records)
    assert code_of(lambda: list_results(gateway, filter=Filter(site=sites[2]))) == Code.PERMISSION_DENIED
    with gateway.channel() as link:
        assert CALLS["Follow"](link).records == records


def test_pages_follow_commit_order(hub, site):
    deliver(hub.new_member(site), batch_of(*map(graded, "cab")))
    gateway = hub.new_member(site, role="gateway")
    first = list_results(gateway, page_size=2)
    second = list_results(gateway, page_size=2, cursor=first.records[-1].cursor)
    assert [record.result.scan_id for record in (*first.records, *second.records)] == list("cab")
    assert (first.more, second.more) == (True, False)


@pytest.mark.parametrize(
    "asked",
    [
        {"cursor": "x"},
        {"cursor": "a-" + "9" * 30},
        {"filter": {"since": {"seconds": 2**60}}},
        {"filter": {"patient_id": "\0"}},
    ],
)
def test_a_bad_query_is_an_invalid_argument(hub, site, asked):
    gateway = hub.new_member(site, role="gateway")
    assert code_of(lambda: list_results(gateway, **asked)) == Code.INVALID_ARGUMENT


def test_a_batch_over_the_limits_is_refused_whole(hub, site):
    device = hub.new_member(site)
    many = batch_of(*[graded("a")] * (MAX_BATCH_ITEMS + 1))
    assert code_of(deliver, device, many) == Code.INVALID_ARGUMENT
    assert code_of(deliver, device, batch_of(graded("a" * MAX_BATCH_BYTES))) == Code.RESOURCE_EXHAUSTED
    assert hub.results(site) == []


def test_a_watching_device_gets_a_release_larger_than_a_grpc_message(hub, site):
    device = hub.new_member(site)
    bundle = inert_bundle(backbone=random.Random(0).randbytes(5 * 2**20))
    with device.channel() as link:
        watch = ReleasesStub(link).Watch(WatchRequest(), timeout=30)
        assert not next(watch).releases
        hub.release(bundle, site)
        (signed,) = next(watch).releases
    release = Release.verify(signed, device.release_key, device.site)
    parts = {name: fetch(device, part.digest) for name, part in release.parts.items()}
    assert release.assemble(parts).id == bundle.id


def test_a_download_resumes_at_an_offset(hub, site):
    hub.release(inert_bundle(head=b"0123456789"), site)
    device = hub.new_member(site)
    assert [fetch(device, digest(b"0123456789"), at) for at in (7, 10, 2**63)] == [b"789", b"", b""]


def test_a_device_fetches_nothing_but_its_sites_parts(hub, site):
    hub.release(inert_bundle(head=b"tuned elsewhere"), f"{site}-other")
    device = hub.new_member(site)
    for name in (digest(b"tuned elsewhere"), "../keys/release.key", ""):
        assert code_of(fetch, device, name) == Code.NOT_FOUND


def test_no_identifier_is_logged(hub, site):
    batch = batch_of(graded("a", patient_id="MRN-4711"), graded("b", patient_id="MRN-4711" * 40))
    assert len(deliver(hub.new_member(site), batch).refused) == 1
    assert f"Refused 1 items from {site}" in hub.log.read_text()
    assert "MRN-4711" not in hub.log.read_text()
