"""From the ink on the grid to each lead's typical beat."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_agent.errors import Ungradable
from edge_agent.tasks.ecg.page import PER_MM, Ink, Layout

Signal = NDArray[np.float64]

LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")
ONSET = 24
"""Where the QRS complex starts in a beat. Times are in samples of 10 ms, heights in millimetres."""
BEAT = 72

_SAMPLES = 1000
_COLUMN = _SAMPLES // 4
_NAME_WIDTHS = (14, 31, 22, 22)  # each column's lead names are printed over the start of its trace
_STROKE = 2.5  # pixels
_REFRACTORY = 24
_FLAT_MM = 0.5


@dataclass(frozen=True)
class Trace:
    beats: Signal
    """Each lead's median beat, above its own PR segment."""
    strip: Signal
    """The rhythm strip."""
    peaks: NDArray[np.intp]
    """When each QRS complex came."""
    qrs: int
    """How long the QRS complex lasts."""


def read_trace(ink: Ink, layout: Layout) -> Trace:
    first = round(layout.start * PER_MM)
    ink = ink[:, first : first + _SAMPLES].copy()
    hidden = np.zeros((4, _SAMPLES), bool)
    for column, width in enumerate(_NAME_WIDTHS):
        hidden[: 3 if column else 4, max(column * _COLUMN - 4, 0) : column * _COLUMN + width] = True
    baselines = np.array(layout.baselines) * PER_MM
    path = _follow(ink, baselines)
    found = ink[path, np.arange(_SAMPLES)]
    if found.reshape(4, 4, -1).mean(axis=2).min() < 0.8:
        raise Ungradable("Part of the trace is missing or too faint. Print or scan the ECG again.")

    top, bottom = _strokes(ink, path)
    level = cv2.medianBlur(
        np.clip(path - baselines[:, None] + 128, 0, 255).astype(np.uint8).reshape(1, -1), 41
    )
    level = level.reshape(path.shape) + baselines[:, None] - 128
    # A steep stroke fills its column: the end that is further from the baseline is the wave's tip.
    slack = np.minimum(bottom - top, _STROKE) / 2
    rows = np.where(level - top > bottom - level, top + slack, bottom - slack)
    heights = np.where(hidden | ~found, np.nan, (baselines[:, None] - rows) / PER_MM)
    steepness = np.where(hidden | ~found, 0, np.maximum(bottom - top - _STROKE, 0))
    # A QRS complex turns sharply. A tall T wave, which may be as steep, does not.
    bends = np.abs(np.roll(heights, 2, axis=1) - 2 * heights + np.roll(heights, -2, axis=1))
    steepness, bends = (_with_stand_in(x, hidden) for x in (steepness, np.nan_to_num(bends)))

    peaks = _find_beats(bends)
    onset, qrs = _bounds(steepness, peaks)
    leads = np.full((len(LEADS), _SAMPLES), np.nan)
    for lead in range(len(LEADS)):
        during = slice(lead // 3 * _COLUMN, (lead // 3 + 1) * _COLUMN)
        leads[lead, during] = heights[lead % 3, during]
    beats = np.array([_median_beat(lead, peaks + onset) for lead in leads])
    if np.ptp(beats, axis=1).min() < _FLAT_MM:
        raise Ungradable("A lead is flat. Check the patient and the electrodes, and record the ECG again.")
    return Trace(beats, _bridged(heights[3] - (baselines[3] - level[3]) / PER_MM), peaks, qrs)


def _follow(ink: Ink, baselines: Signal) -> NDArray[np.intp]:
    """Each row's cheapest way across the page: ink is nearly free, and straying from the baseline is not."""
    rows = np.arange(len(ink))
    tolls = np.where(ink.T, 0.02, 1.0)
    climbs = 0.5 * np.cumsum(tolls, axis=1)
    straying = 0.6 * (np.abs(rows - baselines[:, None]) / (30 * PER_MM)) ** 2
    cost, arrivals = np.zeros_like(straying), []
    for toll, climb in zip(tolls, climbs, strict=True):
        arrivals.append(cost)
        from_above = np.minimum.accumulate(cost - climb, axis=1) + climb
        from_below = np.minimum.accumulate((cost + climb)[:, ::-1], axis=1)[:, ::-1] - climb
        cost = np.minimum(from_above, from_below) + toll + straying
    path = [cost.argmin(axis=1)]
    for arrival, climb in zip(arrivals[:0:-1], climbs[:0:-1], strict=True):
        path.append((arrival + np.abs(climb - climb[path[-1], None])).argmin(axis=1))
    return np.array(path[::-1]).T


def _strokes(ink: Ink, path: NDArray[np.intp]) -> tuple[Signal, Signal]:
    """The upper and lower edge of the run of ink that the path crosses in each column."""
    rows, columns = np.arange(len(ink))[:, None], np.arange(ink.shape[1])
    above = np.maximum.accumulate(np.where(ink, -1, rows))
    below = np.minimum.accumulate(np.where(ink, len(ink), rows)[::-1])[::-1]
    return above[path, columns] + 0.5, below[path, columns] - 0.5


def _with_stand_in(rows: Signal, hidden: Ink) -> Signal:
    """The rhythm strip, which nothing is printed over, stands in where the other rows are hidden."""
    return np.where(hidden, rows[3] * rows.sum(axis=1, keepdims=True) / (rows[3].sum() + 1), rows)


def _find_beats(bends: Signal) -> NDArray[np.intp]:
    """The four rows share one clock, so a beat is where they bend together."""
    energy = np.convolve(np.sqrt(np.maximum(bends - 0.5, 0)).sum(axis=0), np.hanning(13), "same")
    highest = cv2.dilate(energy[None], np.ones((1, 2 * _REFRACTORY + 1), np.uint8))[0]
    peaks = np.flatnonzero((energy == highest) & (energy > np.roll(energy, 1)))
    # Each column's leads have their own size, and the tallest beat may be an ectopic one.
    strongest = cv2.dilate(energy[None], np.ones((1, 121), np.uint8))[0]
    if len(peaks) >= 3:
        typical = np.median(np.sort(energy[peaks])[-7:])
        clear = peaks[energy[peaks] > np.clip(0.55 * strongest[peaks], 0.35 * typical, 0.55 * typical)]
        # A faint peak counts too where the rhythm lacks a beat.
        room = np.abs(peaks[:, None] - clear).min(axis=1)
        expected = (room > 0.8 * np.median(np.diff(clear))) & (energy[peaks] > 0.2 * typical)
        peaks = peaks[(room == 0) | expected]
    if len(peaks) < 3:
        raise Ungradable("No heartbeat can be made out. Check the patient and the electrodes at once.")
    return peaks


def _bounds(steepness: Signal, peaks: NDArray[np.intp]) -> tuple[int, int]:
    """When the QRS complex starts, from its peak, and how long it lasts."""
    typical = np.pad(steepness.sum(axis=0), 15)[peaks[:, None] + np.arange(31)].mean(axis=0)
    typical = np.maximum(
        typical, np.minimum(np.roll(typical, 1), np.roll(typical, -1))
    )  # a wave's tip is level
    steep = np.flatnonzero(typical > typical.min() + 0.15 * np.ptp(typical))
    before, after = np.setdiff1d(np.arange(-1, 15), steep)[-1], np.setdiff1d(np.arange(16, 32), steep)[0]
    return int(before) - 15, int(after - before)


def _median_beat(lead: Signal, onsets: NDArray[np.intp]) -> Signal:
    beats = np.pad(lead, 2 * BEAT, constant_values=np.nan)[
        onsets[:, None] + 2 * BEAT - ONSET + np.arange(BEAT)
    ]
    beats = _median(beats - _median(beats[:, ONSET - 4 : ONSET].T)[:, None])
    if np.isnan(beats[ONSET : ONSET + 16]).mean() > 0.5:
        raise Ungradable("A lead shows no whole heartbeat. Record the ECG again, or have a person read it.")
    return _bridged(beats)


def _median(values: Signal) -> Signal:
    """Of each column's known values. NumPy's own warns where there are none."""
    ordered, known, columns = (
        np.sort(values, axis=0),
        (~np.isnan(values)).sum(axis=0),
        np.arange(values.shape[1]),
    )
    middle: Signal = (ordered[(known - 1) // 2, columns] + ordered[known // 2, columns]) / 2
    return middle


def _bridged(signal: Signal) -> Signal:
    known = np.flatnonzero(~np.isnan(signal))
    return np.interp(np.arange(len(signal)), known, signal[known])
