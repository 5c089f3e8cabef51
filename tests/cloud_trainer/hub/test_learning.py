"""What the hub refuses of the features and images that devices send."""

import pytest

from cloud_trainer.hub import images, records, releases, wanted
from cloud_trainer.hub.ingest import ingest
from edge_agent.errors import DiascreenError
from edge_agent.wire.v1.learning_pb2 import Features, ImageChunk, ListWantedRequest
from tests.fleet import batch_of, graded, inert_bundle, png, read_of


def share(state, site="north", device="one", **fields):
    images.add(
        state, site, device, ImageChunk(**{"scan_id": "../a", "preparation": "{}", "content": png()} | fields)
    )


def embed(state, site="north", device="one", **fields):
    usual = {"scan_id": "../a", "backbone_id": inert_bundle().backbone_id, "features": b"\0\0"}
    wanted.add_features(state.database, site, device, Features(**usual | fields))


def lacking(state, site="north", device="one"):
    page = wanted.wanted_page(state.database, site, device, ListWantedRequest(images=True))
    return [(list(scan.releases), scan.image) for scan in page.scans]


@pytest.fixture(autouse=True)
def scan(state):
    releases.publish(state, inert_bundle())
    ingest(state.database, "north", "one", batch_of(graded("../a", patient_id="p"), read_of("../a", "mild")))


def test_the_hub_asks_until_it_has_both(state):
    assert lacking(state) == [([1], True)]
    embed(state)
    assert lacking(state) == [([], True)]
    share(state)
    assert lacking(state) == []
    assert len(list((state.home / "images").iterdir())) == 1


@pytest.mark.parametrize("sender", [{"site": "south"}, {"device": "two"}])
def test_a_device_deals_only_in_its_own_scans(state, sender):
    assert lacking(state, **sender) == []
    for send in (share, embed):
        with pytest.raises(DiascreenError, match="no such scan"):
            send(state, **sender)


@pytest.mark.parametrize(
    ("send", "fields"),
    [
        (share, {"content": png()[:-200]}),
        (share, {"content": png((64, 32))}),
        (share, {"content": png(mode="L")}),
        (share, {"preparation": '{"patient": "a name"}'}),
        (embed, {"features": b"\0"}),
        (embed, {"features": b"\xff\xff"}),
        (embed, {"features": bytes(514)}),
        (embed, {"backbone_id": "unreleased"}),
    ],
)
def test_what_would_spoil_training_is_refused(state, send, fields):
    with pytest.raises(DiascreenError):
        send(state, **fields)
    assert lacking(state) == [([1], True)]


def test_an_image_that_arrives_during_its_patients_erasure_is_not_kept(state, monkeypatch):
    def erase_and_write(*arguments, write=state.images.write):
        records.erase(state.database, "gateway", "north", "p")
        images.sweep(state)
        write(*arguments)

    monkeypatch.setattr(state.images, "write", erase_and_write)
    share(state)
    assert list((state.home / "images").iterdir()) == []
