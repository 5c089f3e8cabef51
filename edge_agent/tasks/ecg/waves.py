"""What a reader looks at in the typical beats: as numbers for the head, and as a picture for the backbone."""

import cv2
import numpy as np

from edge_agent.runtime.onnx import Floats
from edge_agent.tasks.ecg.trace import BEAT, LEADS, ONSET, Signal, Trace

_WALLS = [
    [LEADS.index(lead) for lead in wall.split()]
    for wall in ("II III aVF", "I aVL", "V1 V2", "V2 V3", "V3 V4", "V5 V6")
]
_UPRIGHT = [LEADS.index(lead) for lead in ("I", "II", "aVF", "V2", "V3", "V4", "V5", "V6")]
RHYTHM = 6
"""How many of the first measurements describe the rhythm."""
_CELL = 64
_PER_MM = 2.0


def measure(trace: Trace) -> Signal:
    """The rhythm, then each wall's Q, ST and T waves, and the worst of each."""
    intervals = np.diff(trace.peaks)
    beat = float(np.median(intervals))
    rate = 6000 / intervals.mean()
    junction = ONSET + int(np.clip(trace.qrs, 8, 16))
    end = int(np.clip(ONSET + 4.2 * np.sqrt(beat), junction + 12, BEAT))  # Bazett's QT
    complexes, after = trace.beats[:, ONSET:junction], trace.beats[:, junction + 8 : end]
    size = np.ptp(complexes, axis=1) + 3
    r, s = complexes.max(axis=1), -complexes.min(axis=1)
    q = complexes[:, :4].mean(axis=1) / size
    st = trace.beats[:, junction : junction + 5].mean(axis=1)
    st = st - 0.08 * np.maximum(s - r, 0)  # a deep S wave lifts the ST segment in a healthy heart too
    t = after.max(axis=1).clip(0) + after.min(axis=1).clip(None, 0)

    waves = np.arcsinh([8 * q, 2 * st, 12 * st / size, t, 2 * (r - s) / size])
    walls = np.array([waves[:, wall].mean(axis=1) for wall in _WALLS])
    uneven = np.abs(intervals / beat - 1)
    rhythm = [
        np.log(rate),
        np.tanh((rate - 97) / 8),
        np.tanh((rate - 55) / 5),
        np.log(uneven.mean() + 0.02),
        np.log(uneven.max() + 0.05),
        np.log(trace.qrs + 1),
    ]
    upright = waves[:, _UPRIGHT]
    worst = [walls.max(axis=0), walls.min(axis=0), upright.mean(axis=1), upright.min(axis=1)]

    # An old infarct leaves Q waves and inverted T waves in every lead of a wall, and small R waves.
    before_r = np.cumsum(complexes > 1, axis=1) == 0
    scars = np.array(
        [
            -(complexes * before_r).min(axis=1).clip(None, 0) / size,
            np.arcsinh(-2 * after.min(axis=1).clip(None, 0)),
        ]
    )
    scars = np.array([scars[:, wall].min(axis=1) for wall in _WALLS])
    sizes = np.log([size[:6].mean(), size[6:].mean(), *(r[_UPRIGHT].clip(0) + 0.5)])
    p_waves = trace.beats[[LEADS.index("II"), LEADS.index("aVR")], 4 : ONSET - 3] * [[1], [-1]]
    return np.concatenate(
        [
            rhythm,
            *worst,
            walls.ravel(),
            scars.ravel(),
            scars.max(axis=0),
            sizes,
            np.arcsinh(p_waves.max(axis=1)),
        ]
    )


def chart(trace: Trace) -> Floats:
    """The twelve beats as they lie on the page, filled red above the baseline and blue below it."""
    heights = _PER_MM * 6 * np.arcsinh(trace.beats[:, None, BEAT - _CELL :] / 3)
    rows = (_CELL / 2 - np.arange(_CELL))[:, None]
    above, below = np.clip(heights - rows + 1, 0, 1) * (rows > 0), np.clip(rows - heights, 0, 1) * (rows <= 0)
    cells = np.stack([above, np.broadcast_to(rows == 0, above.shape), below])
    page = cells.reshape(3, 4, 3, _CELL, _CELL).transpose(0, 2, 3, 1, 4).reshape(3, 3 * _CELL, 4 * _CELL)
    strip = np.zeros((_CELL, 4 * _CELL), np.uint8)
    points = np.column_stack([np.linspace(0, 4 * _CELL, len(trace.strip)), _CELL / 2 - _PER_MM * trace.strip])
    cv2.polylines(strip, [(16 * points).astype(np.int32)], False, (255,), 1, cv2.LINE_AA, shift=4)
    return np.asarray(3 * np.concatenate([page, np.stack([strip / 255] * 3)], axis=1) - 1, np.float32)
