"""Whatever a scan's size and values, a lossless copy reads back as it was."""

import gzip
import io

import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from edge_agent.errors import Rejected
from edge_agent.scans.jpeg_stream import Stream
from edge_agent.scans.photo import read_photo
from edge_agent.scans.series import read_cine
from tests.edge_agent.agents import bytes_of, dicom_of

quickly = settings(derandomize=True, max_examples=60, deadline=None)
SIDE = st.integers(1, 20)
PICTURES = arrays(np.uint8, st.tuples(SIDE, SIDE, st.just(3)))


def saved(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@quickly
@given(PICTURES, st.sampled_from(["PNG", "TIFF", "BMP", "WEBP", "DICOM"]))
def test_a_photo(pixels, kind):
    if kind == "DICOM":
        content = bytes_of(dicom_of(io.BytesIO(saved(pixels, "PNG"))))
    else:
        content = saved(pixels, kind, lossless=True)
    np.testing.assert_array_equal(read_photo(content, 448)[0], pixels)


@quickly
@given(PICTURES, st.integers(1, 100), st.booleans(), st.integers(0, 2), st.data())
def test_a_jpeg_is_read_whole_and_never_in_part(pixels, quality, progressive, subsampling, data):
    content = saved(pixels, "JPEG", quality=quality, progressive=progressive, subsampling=subsampling)
    assert bytes(Stream.parse(content)) == content
    assert read_photo(content, 448)[0].shape == pixels.shape
    with pytest.raises(Rejected):
        read_photo(content[: data.draw(st.integers(0, len(content) - 1))], 448)


@quickly
@given(
    arrays(np.uint8, st.tuples(*[st.integers(1, 5)] * 4)),
    st.sampled_from(["u1", "<i2", ">i2", ">f4", "<f8"]),
    st.sampled_from([nibabel.Nifti1Image, nibabel.Nifti2Image]),
    st.booleans(),
)
def test_a_volume(voxels, stored, kind, zipped):
    header = kind.header_class(endianness=">" if ">" in stored else "<")
    header.set_data_dtype(stored)
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"A note."))
    content = kind(voxels.astype(stored).T, np.diag([1.5, 2, 8, 1]), header).to_bytes()
    cine = read_cine(gzip.compress(content) if zipped else content)
    np.testing.assert_array_equal(cine.frames, voxels)
    assert (cine.spacing, cine.slice_mm) == ((2, 1.5), 8)


def test_a_volumes_scale_is_applied():
    image = nibabel.Nifti1Image(np.linspace(-0.5, 9000.25, 24).reshape(4, 3, 2), np.diag([1, 1, 8, 1]))
    image.set_data_dtype(np.int16)
    np.testing.assert_allclose(read_cine(image.to_bytes()).frames[0], image.get_fdata().T, atol=0.1)
