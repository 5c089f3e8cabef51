"""Hanman-Rényi-Tsallis features of an image's windows."""

import numpy as np
from numpy.typing import NDArray

from cloud_trainer.infosets.transforms import ALPHA, hanman_renyi_tsallis
from cloud_trainer.metrics import Array

_LEVELS = 256


def window_features(image: NDArray[np.uint8], window: int = 15, alpha: float = ALPHA) -> Array:
    """Eq. 38 over the histogram of each whole window of an 8-bit grey image, in the windows' own layout."""
    if image.dtype != np.uint8 or image.ndim != 2 or not 1 <= window <= min(image.shape):
        raise ValueError("The image must be 8-bit and grey, and at least one window high and wide")
    rows, columns = (side // window for side in image.shape)
    tiles = image[: rows * window, : columns * window].reshape(rows, window, columns, window)
    first_bin = _LEVELS * np.arange(rows * columns).reshape(rows, 1, columns, 1)
    counts = np.bincount((tiles + first_bin).ravel(), minlength=_LEVELS * rows * columns)
    # A window has only so many possible counts, so each one's term is worked out once.
    terms = hanman_renyi_tsallis(np.linspace(0, 1, window**2 + 1), alpha)
    features: Array = terms[counts].reshape(rows, columns, _LEVELS).sum(axis=2)
    return features
