"""The quick forms of the preparation, against its plain definitions."""

import cv2
import numpy as np
import pytest

from cloud_trainer.demo.synthetic import paint
from edge_agent.tasks.retina.field import Preparation, cut_out, normalise, read_field


@pytest.mark.parametrize("size", [96, 448])
def test_the_tensor_is_local_contrast_over_its_spread(size):
    field, preparation = read_field(paint(3, 0), size), Preparation(size=size)
    mask = field.mask[..., None].astype(float)

    def surround(image):
        coarse = image.reshape(size // 8, 8, size // 8, 8, 3).mean(axis=(1, 3))
        return cv2.GaussianBlur(coarse, (0, 0), preparation.surround * size / 8)

    local = cv2.resize(surround(field.pixels * mask) / (surround(mask * np.ones(3)) + 1e-4), (size, size))
    contrast = mask * (field.pixels - local) / (local + 10)
    expected = (contrast / (2 * np.abs(contrast).sum(axis=(0, 1)) / mask.sum() + 0.01)).clip(-8, 8)
    lit_outside = np.where(mask, field.pixels, 200).astype(np.uint8)
    tensor = normalise(lit_outside, field.mask, preparation)
    np.testing.assert_allclose(tensor, expected.transpose(2, 0, 1), atol=1e-3)


@pytest.mark.parametrize("size", [160, 256, 288, 448])
def test_a_photo_is_reduced_by_averaging_areas(fundus, size):
    error = cut_out(fundus, (0, 0, 1, 1), size) - cv2.resize(
        fundus / 1, (size, size), interpolation=cv2.INTER_AREA
    )
    assert abs(error.mean()) < 0.2
    assert error.std() < 0.6
