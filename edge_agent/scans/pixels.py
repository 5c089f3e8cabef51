"""What every reader of photos returns, and the limits that they share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.errors import Rejected

Pixels = NDArray[np.uint8]

MAX_PIXELS = 64_000_000
TOO_LARGE = f"The image is over the limit of {MAX_PIXELS // 10**6} megapixels. Export it at a smaller size."
SEVERAL = "The file holds several pictures. Export each as a file of its own."

_FEWEST_LEVELS = 64


def check_pixels(count: int) -> None:
    if count > MAX_PIXELS:
        raise Rejected(TOO_LARGE)


def to_8_bits(samples: NDArray[Any], bits: int = 16) -> Pixels:
    """Unsigned samples of `bits` bits, narrowed.

    Sensors of 8 to 14 bits are often stored as 16, unscaled and with nothing to say so: the brightest sample
    tells. A picture with few levels is dark and not shallow, and must stay dark for the quality gate.
    """
    if bits == 16:
        used = np.zeros(2**16, bool)
        used[samples] = True
        if used.sum() > _FEWEST_LEVELS:
            bits = next(depth for depth in (8, 10, 12, 14, 16) if not used[2**depth :].any())
    narrowed = samples >> (bits - 8) if bits >= 8 else samples * (255 / (2**bits - 1))
    return np.asarray(narrowed, np.uint8)
