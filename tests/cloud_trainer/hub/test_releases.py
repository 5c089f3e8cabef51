import pytest

from cloud_trainer.hub import releases
from cloud_trainer.hub.store.parts import Parts
from edge_agent.bundle import digest
from edge_agent.bundle.signature import Release
from edge_agent.errors import BundleError, DiascreenError
from tests.fleet import inert_bundle


def numbers(state, site):
    key = state.keys.release_key.public_key()
    return [Release.verify(signed, key, site).number for signed in releases.current(state, site).releases]


@pytest.mark.parametrize(("sensitivity", "message"), [(None, "never been evaluated"), (0.89, "89.00%")])
def test_an_unproven_bundle_needs_force(state, sensitivity, message):
    bundle = inert_bundle(sensitivity=sensitivity)
    with pytest.raises(DiascreenError, match=message):
        releases.publish(state, bundle)
    assert numbers(state, "north") == []
    assert releases.publish(state, bundle, force=True).number == 1


def test_a_site_is_offered_its_own_latest_release_and_the_fleets_for_each_task(state):
    for site in (None, "north", "north", None):
        releases.publish(state, inert_bundle(sensitivity=0.9), site)
    releases.publish(state, inert_bundle().replace(task="ecg"))
    assert (numbers(state, "north"), numbers(state, "south")) == ([3, 4, 5], [4, 5])


def test_a_new_head_stores_no_second_backbone(state):
    releases.publish(state, inert_bundle(head=b"first"))
    before = set((state.home / "parts").iterdir())
    release = releases.publish(state, inert_bundle(head=b"second"))
    added = {file.name for file in set((state.home / "parts").iterdir()) - before}
    assert added == {release.parts[name].digest for name in ("head.onnx", "manifest.json")}


def test_parts_can_live_on_another_filesystem(site):
    parts = Parts(f"memory://{site}")
    parts.add(b"0123456789")
    assert parts.read(digest(b"0123456789"), 2, 3) == b"234"


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'"number":1', b'"number":9'), (b"retina", b"ecg"), (b'"north"', b"null"), (b"head.onnx", b"h.onnx")],
)
def test_the_signature_covers_number_task_audience_and_parts(state, old, new):
    signed = Release.of(inert_bundle(), 1, "north").sign(state.keys.release_key)
    signed.statement = signed.statement.replace(old, new)
    with pytest.raises(BundleError, match="not signed"):
        Release.verify(signed, state.keys.release_key.public_key(), "north")


def test_a_release_is_refused_at_another_site_or_with_other_parts(state):
    release = releases.publish(state, inert_bundle(), "north")
    with pytest.raises(BundleError, match="another site"):
        Release.verify(release.sign(state.keys.release_key), state.keys.release_key.public_key(), "south")
    with pytest.raises(BundleError, match="not those of release 1"):
        release.assemble(inert_bundle(head=b"swapped").parts)


@pytest.mark.parametrize(
    ("figures", "message"), [({"patients": 29}, "29 patients"), ({"specificity": 0.49}, "most healthy scans")]
)
def test_a_thin_evaluation_or_a_model_that_refers_all_needs_force(state, figures, message):
    bundle = inert_bundle()
    with pytest.raises(DiascreenError, match=message):
        releases.publish(
            state, bundle.replace(evaluation=bundle.manifest.evaluation.model_copy(update=figures))
        )
