"""Simulated acute infarcts. A clinic's ECGs hold few real ones, and they lie in any wall of the heart."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from edge_agent.tasks.ecg.trace import BEAT, ONSET, Trace

# How much of the ST elevation each lead shows, in the order of `LEADS`. A negative share is its mirror image.
_INFERIOR = (-0.3, 0.7, 1.0, -0.2, -0.65, 0.85, -0.1, -0.5, -0.3, -0.1, 0.1, 0.2)
_ANTERIOR = (0.1, -0.1, -0.2, 0.0, 0.15, -0.15, 0.5, 1.3, 1.4, 0.9, 0.4, 0.1)
_LATERAL = (0.55, -0.25, -0.8, -0.15, 0.7, -0.5, 0.1, 0.7, 0.7, 0.7, 0.7, 0.5)


def injure(trace: Trace, rng: Generator) -> Trace:
    """The trace with the ST elevation and the tall T waves of an occluded artery added to it."""
    wall = np.array([_INFERIOR, _ANTERIOR, _LATERAL])[rng.choice(3, p=[0.45, 0.4, 0.15])]
    shares = wall * rng.lognormal(0, 0.25, len(wall)) + rng.normal(0, 0.06, len(wall))
    junction = ONSET + np.clip(trace.qrs, 8, 14)
    end = max(ONSET + 4.2 * np.sqrt(np.median(np.diff(trace.peaks))), junction + 16)
    times = [junction - 5, junction - 1, (junction + end) / 2, end - 7, end]
    shape = np.interp(np.arange(BEAT), times, [0, 1, *(1 + rng.uniform(0, 1) * np.array([0.8, 1])), 0])
    return replace(trace, beats=trace.beats + rng.uniform(1.5, 4) * np.outer(shares, shape))
