"""Rough information sets (Eq. 37): an image's smooth part and its rough part, each with its own maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cloud_trainer.ebolm.outlooks import yager_complement
from cloud_trainer.infosets.deep import GAMMA, Average, averaged, require_gamma, unstack
from cloud_trainer.metrics import Array


def decompose(images: NDArray[Any]) -> tuple[Array, Array]:
    """One level of the Haar wavelet, over the last two axes: the approximation, and the details' magnitude.

    They are a 2×2 tile's mean and standard deviation. An odd last row or column is left out.
    """
    height, width = (side - side % 2 for side in images.shape[-2:])
    corners = [images[..., row:height:2, column:width:2] for row in (0, 1) for column in (0, 1)]
    return np.mean(corners, axis=0), np.std(corners, axis=0)


@dataclass(frozen=True)
class RoughSet:
    """Information values, as (images, maps, cells): I·μ^γ of the smooth part, and I·ν^γ of the rough."""

    smooth: Array
    rough: Array

    @classmethod
    def of(cls, smooth: Array, rough: Array, gamma: float = GAMMA) -> "RoughSet":
        """From a stack of each part, as `infosets.deep` describes."""
        require_gamma(gamma)
        (smooth_image, smooth_maps), (rough_image, rough_maps) = unstack(smooth), unstack(rough)
        return cls(smooth_image * smooth_maps**gamma, rough_image * yager_complement(rough_maps) ** gamma)

    @property
    def roughness(self) -> Array:
        """Eq. 37, for each image. Despite its name, it is higher for a smoother one."""
        smooth, rough = (averaged(part, "maps").sum(axis=1) for part in (self.smooth, self.rough))
        factor: Array = smooth / np.maximum(rough, 1e-12)
        return factor

    def features(self, average: Average = "maps") -> Array:
        """The smooth features, the rough ones and the roughness factor, as a row for each image."""
        parts = [averaged(part, average) for part in (self.smooth, self.rough)]
        return np.column_stack([*parts, self.roughness])
