import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.bundle import BACKBONE, HEAD, MANIFEST, Bundle
from edge_agent.errors import BundleError
from tests.fleet import inert_bundle

quickly = settings(derandomize=True, max_examples=50, deadline=None)
PARTS = st.dictionaries(st.sampled_from([HEAD, BACKBONE, "other.bin", "a"]), st.binary(max_size=40))
NOTES = st.dictionaries(st.text(max_size=5), st.text(max_size=5) | st.floats(-1e9, 1e9), max_size=3)


@quickly
@given(PARTS, NOTES)
def test_any_bundle_comes_back_whole_and_as_the_same_file(tmp_path_factory, parts, notes):
    file, bundle = (
        tmp_path_factory.getbasetemp() / "any.bundle",
        inert_bundle().replace(parts, training=notes),
    )
    bundle.write(file)
    first, opened = file.read_bytes(), Bundle.open(file)
    assert (opened.parts, opened.manifest, opened.id) == (bundle.parts, bundle.manifest, bundle.id)
    opened.replace(dict(reversed(parts.items()))).write(file)
    assert file.read_bytes() == first


@quickly
@given(PARTS, NOTES)
def test_the_ids_follow_what_decides_and_nothing_else(parts, notes):
    old = inert_bundle()
    new = old.replace(parts, training=notes, evaluation=None)
    assert (new.id == old.id) == (parts.items() <= old.parts.items())
    assert (new.backbone_id == old.backbone_id) == (new.parts[BACKBONE] == old.parts[BACKBONE])


@quickly
@given(PARTS, st.data())
def test_no_part_can_be_dropped_or_changed(parts, data):
    whole = inert_bundle().replace(parts).parts
    name = data.draw(st.sampled_from(list(whole)))
    for others in ({n: whole[n] for n in whole if n != name}, whole | {name: whole[name] + b"x"}):
        with pytest.raises(BundleError, match="manifest" if name == MANIFEST else name):
            Bundle(others)
