import cv2
import numpy as np

from cloud_trainer.data.lesions import paste, read_lesions
from edge_agent.tasks.retina.field import read_field


def test_pasted_lesions_darken_the_photo_where_their_bits_say(fundus, photo_files, tmp_path):
    mask = np.zeros(fundus.shape[:2], np.uint8)
    for x in range(150, 400, 40):
        cv2.circle(mask, (x, 200), 8, 2, -1)
    fundus[mask > 0] //= 3
    cv2.imwrite(tmp_path / "photo.png", fundus[..., ::-1])
    cv2.imwrite(tmp_path / "mask.png", mask)
    lesions = read_lesions(tmp_path / "photo.png", tmp_path / "mask.png", 448)
    healthy = read_field(photo_files[0].read_bytes(), 448)

    pasted, bits = paste(healthy.pixels, healthy.mask, lesions, np.random.default_rng(1))

    assert np.unique(bits).tolist() == [0, 2]
    assert pasted[bits > 0].mean() < 0.7 * healthy.pixels[bits > 0].mean()
    elsewhere = cv2.dilate(bits, np.ones((9, 9), np.uint8)) == 0
    np.testing.assert_array_equal(pasted[elsewhere], healthy.pixels[elsewhere])
