"""Three kinds of noise, each at a stated peak signal-to-noise ratio. Pixels run from 0 to 1."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.optimize import brentq

from edge_agent.runtime.onnx import Floats

_SAMPLE = 200_000


def psnr(clean: Floats, noisy: Floats) -> float:
    """Eq. 1 of the ISCNN paper, in decibels, over all the pixels."""
    return float(-10 * np.log10(np.mean((clean - noisy) ** 2, dtype=np.float64) + 1e-20))


def _gaussian(clean: Floats, strength: float, rng: Generator) -> Floats:
    return clean + np.float32(strength) * rng.standard_normal(clean.shape, np.float32)


def _clipped(clean: Floats, strength: float, rng: Generator) -> Floats:
    return _gaussian(clean, strength, rng).clip(0, 1)


def _salt_and_pepper(clean: Floats, strength: float, rng: Generator) -> Floats:
    draws = rng.random(clean.shape, np.float32)
    return np.where(draws < strength, draws < min(strength, 1) / 2, clean)


NOISES: dict[str, Callable[[Floats, float, Generator], Floats]] = {
    "Gaussian": _gaussian,
    "clipped Gaussian": _clipped,
    "salt and pepper": _salt_and_pepper,
}


def add_noise(clean: Floats, kind: str, decibels: float, seed: int) -> Floats:
    """The strength that gives `decibels` depends on the pictures, so it is solved for on a sample."""
    sample = np.random.default_rng(0).choice(clean.ravel(), _SAMPLE)

    def excess(strength: float) -> float:
        return psnr(sample, NOISES[kind](sample, strength, np.random.default_rng(1))) - decibels

    return NOISES[kind](clean, brentq(excess, 0, 10, xtol=1e-4), np.random.default_rng(seed))
