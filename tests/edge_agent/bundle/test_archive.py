import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent import Screener
from edge_agent.bundle import BACKBONE, HEAD, MANIFEST, Bundle
from edge_agent.bundle.archive import STARTERS
from edge_agent.errors import BundleError
from tests.commands import needs_cloud


def test_a_bundle_survives_a_round_trip(bundle_file, tmp_path):
    Bundle.open(bundle_file).write(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == bundle_file.read_bytes()


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    at=st.one_of(st.integers(0, 3000), st.integers(-400, -1), st.integers(0, 10**5)), flip=st.integers(1, 255)
)
def test_a_changed_byte_is_refused_or_changes_nothing(bundle_file, tmp_path_factory, at, flip):
    content = bytearray(bundle_file.read_bytes())
    content[at] ^= flip
    file = tmp_path_factory.getbasetemp() / "damaged.bundle"
    file.write_bytes(content)
    try:
        assert Bundle.open(file).parts == Bundle.open(bundle_file).parts
    except BundleError as error:
        assert "bundle" in str(error) or "limit" in str(error)


def test_a_swapped_part_is_refused(bundle_file):
    with pytest.raises(BundleError, match=r"head\.onnx is missing or damaged"):
        Bundle(Bundle.open(bundle_file).parts | {HEAD: b"other"})


def test_a_later_format_asks_for_an_upgrade(bundle_file):
    parts = Bundle.open(bundle_file).parts
    with pytest.raises(BundleError, match="Upgrade"):
        Bundle(parts | {MANIFEST: parts[MANIFEST].replace(b'"format":1', b'"format":2')})


@pytest.mark.parametrize(("part", "weights"), [(BACKBONE, "offset"), (HEAD, "weights")])
@pytest.mark.parametrize("factor", [1.5, np.nan])
def test_the_self_test_catches_a_model_that_computes_otherwise(bundle_file, part, weights, factor):
    needs_cloud()
    import onnx

    bundle = Bundle.open(bundle_file)
    model = onnx.load_from_string(bundle.parts[part])
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == weights)
    tensor.raw_data = (onnx.numpy_helper.to_array(tensor) * np.float32(factor)).tobytes()
    with pytest.raises(BundleError, match="fails its self-test"):
        Screener(bundle.replace({part: model.SerializeToString()}))


def test_the_starter_is_small_and_evaluated():
    manifest = Bundle.open("retina").manifest
    assert (STARTERS / "retina.bundle").stat().st_size < 12_000_000
    assert manifest.evaluation.sensitivity >= manifest.decision.required_sensitivity
