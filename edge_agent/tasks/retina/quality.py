"""The quality gate: which photos cannot be graded, and what the operator should do about it.

A clinic stops trusting a screener that refuses photos a grader would read, so each limit lies outside the
range of real graded photos, the poor ones included.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge_agent.config import Settings
from edge_agent.errors import Ungradable
from edge_agent.runtime.onnx import Floats
from edge_agent.tasks.retina.field import FieldOfView, quantile

_SIDE = 224

NOT_A_FUNDUS = "This does not look like a colour photo of a retina. Check that it is the right file."
_NO_RETINA = "This does not look like a retina. Move the camera closer, aim through the pupil, and retake it."
_SMALL = "The photo is too small. Export it at the camera's full size."
_DARK = "The photo is too dark. Dim the room so that the pupil widens, or raise the flash, and retake it."
_WASHED_OUT = "The photo is washed out. Lower the flash, check the distance to the eye, and retake it."
_PARTIAL = (
    "Only part of the retina is in view. Centre the camera on the pupil, lift the eyelid, and retake it."
)
_BLURRED = "The photo is blurred or hazy. Refocus, clean the lens, and retake it. If it stays so, refer."


class Limits(Settings):
    """Each bounds the measure of the same name."""

    least_diameter: int = 200
    least_brightness: float = 30
    most_dark: float = 0.4
    most_white: float = 0.35
    least_warm: float = 0.25
    least_area: float = 0.4
    least_symmetry: float = 0.8
    most_squareness: float = 0.985
    least_detail: float = 0.004
    most_detail: float = 0.07
    least_sharpness: float = 0.5
    most_sharpness: float = 1.4
    least_likeness: float = 0
    likeness: tuple[float, ...] = ()
    """The direction in the features along which real fundus photos lie beyond other pictures."""


@dataclass(frozen=True)
class Measures:
    brightness: float
    """The median of the brightest channel, 0 to 255."""
    dark: float
    """The share of the field that is nearly black."""
    white: float
    """The share that is nearly white."""
    warm: float
    """The share that is redder than it is blue."""
    area: float
    """The field's share of the square around it: 0.74 for a whole disc, 0.49 once 3:2 is squashed square."""
    symmetry: float
    """The field's overlap with itself, turned half round."""
    squareness: float
    """The field's share of its bounding box: 1 where there is no round aperture."""
    detail: float
    """Contrast at the scale of vessels."""
    sharpness: float
    """That contrast, over the contrast at twice the scale. Blur lowers it and noise raises it."""


def measure(field: FieldOfView) -> Measures:
    pixels = cv2.resize(field.pixels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    mask = cv2.resize(field.mask, (_SIDE, _SIDE), interpolation=cv2.INTER_NEAREST)
    turned = cv2.flip(mask, -1)
    # Away from the rim, whose edge would count as detail.
    inner = cv2.erode(mask, np.ones((13, 13), np.uint8), borderValue=(0,)) > 0
    if not (count := np.count_nonzero(inner)):
        raise Ungradable(_PARTIAL)
    planes = cv2.split(pixels)
    red, green, blue = (channel[inner] for channel in planes)
    brightest, darkest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    grey = planes[1] + np.float32(0.25) * planes[0]
    sharp, soft, softer, local = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.4, 2.8, 4))
    bands = (np.abs(band) / (local + 10) for band in (sharp - soft, soft - softer))
    fine, coarse = (quantile(band[inner], 0.9) for band in bands)
    area = np.count_nonzero(mask)
    return Measures(
        brightness=quantile(brightest, 0.5),
        dark=np.count_nonzero(brightest < 25) / count,
        white=np.count_nonzero(darkest > 200) / count,
        warm=np.count_nonzero(red > 1.05 * blue) / count,
        area=area / mask.size,
        symmetry=cv2.countNonZero(cv2.min(mask, turned)) / cv2.countNonZero(cv2.max(mask, turned)),
        squareness=area / math.prod(cv2.boundingRect(mask)[2:]),
        detail=fine,
        sharpness=fine / (coarse + 1e-9),
    )


def check_quality(field: FieldOfView, limits: Limits) -> None:
    """Raise `Ungradable` with the first fault found. A cause comes before the faults that it brings."""
    if field.diameter < limits.least_diameter:
        raise Ungradable(_SMALL)
    seen = measure(field)
    for faulty, advice in (
        (seen.squareness > limits.most_squareness or seen.detail > limits.most_detail, NOT_A_FUNDUS),
        (seen.brightness < limits.least_brightness or seen.dark > limits.most_dark, _DARK),
        (seen.white > limits.most_white, _WASHED_OUT),
        (seen.warm < limits.least_warm or seen.sharpness > limits.most_sharpness, NOT_A_FUNDUS),
        (seen.area < limits.least_area or seen.symmetry < limits.least_symmetry, _PARTIAL),
        (seen.detail < limits.least_detail or seen.sharpness < limits.least_sharpness, _BLURRED),
    ):
        if faulty:
            raise Ungradable(advice)


def check_likeness(features: Floats, limits: Limits) -> None:
    """Catch what has a fundus photo's shape and colours, but no retina in it."""
    if limits.likeness and features @ limits.likeness < limits.least_likeness:
        raise Ungradable(_NO_RETINA)
