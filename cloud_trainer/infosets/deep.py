"""DeepInfoNet's features (Eq. 31–36), from any network's maps.

A `stack` has the shape (images, 1 + maps, ...cells): each image at its maps' size, and then those maps as
memberships, all from 0 to 1. `networks.deepinfonet.DeepInfoNet.stacks` makes one for each block.
"""

from typing import Literal, get_args

import numpy as np

from cloud_trainer.ebolm.outlooks import yager_complement
from cloud_trainer.infosets.estimator import require_choice
from cloud_trainer.metrics import Array

Kind = Literal["membership", "separate-gains", "shared-gain"]
Average = Literal["maps", "cells"]

KINDS: tuple[Kind, ...] = get_args(Kind)
GAMMA = 0.7


def embedded_membership(maps: Array, kind: Kind, gamma: float = GAMMA) -> Array:
    """μ itself, or the braces of Eq. 33 and 35 (`separate-gains`) or of Eq. 34 and 36 (`shared-gain`)."""
    require_choice("kind", kind, KINDS)
    require_gamma(gamma)
    if kind == "membership":
        return maps
    member, other = maps**gamma, yager_complement(maps) ** gamma
    if kind == "separate-gains":
        return member * np.exp(-member) + other * np.exp(-other)
    return (member + other) * np.exp(-member * other)


def require_gamma(gamma: float) -> None:
    if not 0 < gamma <= 1:
        raise ValueError(f"gamma must be above 0, and at most 1, not {gamma!r}")


def deep_features(stack: Array, kind: Kind, gamma: float = GAMMA, average: Average = "maps") -> Array:
    """The image times its embedded membership, as a row for each image.

    The paper averages over the `maps`, for a feature a cell. Averaging over the `cells` gives a feature a
    map, which does not depend on where in the image a thing lies.
    """
    image, maps = unstack(stack)
    return averaged(image * embedded_membership(maps, kind, gamma), average)


def averaged(information: Array, average: Average) -> Array:
    require_choice("average", average, get_args(Average))
    means: Array = information.mean(axis=1 if average == "maps" else 2)
    return means


def unstack(stack: Array) -> tuple[Array, Array]:
    """The image and the maps, with their cells in one axis."""
    if stack.ndim < 3 or stack.shape[1] < 2 or not (stack.min() >= 0 and stack.max() <= 1):
        raise ValueError("A stack's shape is (images, 1 + maps, ...cells), and its values are from 0 to 1")
    flat = stack.reshape(*stack.shape[:2], -1)
    return flat[:, :1], flat[:, 1:]
