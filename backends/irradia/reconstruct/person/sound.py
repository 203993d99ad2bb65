"""Finds how much later one clip started than another, from the onsets in their sound."""

from __future__ import annotations

import numpy as np
import scipy  # which loads `signal`, half a second's work, only once it is used
from scipy.ndimage import uniform_filter1d

from ...scene.data import Array
from .clips import Clip

_RATE, _HOP, _BANDS = 8000, 40, 6  # an onset every 5 ms, in each of so many bands
_BLOCK = 2000 * _HOP
_CLEAR = 1.35  # the best fit over that of any other offset. Music with a beat may stay below it


def _levels(samples: Array) -> Array:
    """[N, bands], for each whole hop after the first three."""
    windows = np.lib.stride_tricks.sliding_window_view(samples, 4 * _HOP)[::_HOP] * np.hanning(4 * _HOP)
    starts = np.geomspace(2, 2 * _HOP, _BANDS + 1)[:-1].astype(int)
    return np.add.reduceat(abs(np.fft.rfft(windows)), starts, axis=1).astype(np.float32)


def onsets(clip: Clip) -> Array | None:
    """[N, bands]. None for a clip that is silent."""
    parts, pending = [], np.zeros(0, np.float32)
    for piece in clip.sound(_RATE):
        if len(pending := np.concatenate([pending, piece])) >= _BLOCK + 3 * _HOP:
            whole = (len(pending) // _HOP - 3) * _HOP
            parts.append(_levels(pending[: whole + 3 * _HOP]))
            pending = pending[whole:]
    levels = np.concatenate([*parts, _levels(np.pad(pending, (0, 4 * _HOP)))])
    if len(levels) < 100 or levels.max() < 1e-3:
        return None
    loudness = np.log(levels + 0.3 * levels.mean(0) + 1e-9)
    rises = np.maximum(loudness[2:] - loudness[:-2], 0)
    rises[:6] = 0  # every recording starts with one
    rises -= uniform_filter1d(rises, 100, axis=0)
    return rises / (rises.std(0) + 1e-9)


def delay(first: Array, other: Array) -> float | None:
    """In seconds. None unless one offset stands out."""
    fit = np.sum(
        [scipy.signal.correlate(first[:, band], other[:, band], method="fft") for band in range(_BANDS)], axis=0
    )
    best, chance = int(np.argmax(fit)), np.sqrt(_BANDS * min(len(first), len(other)))
    rivals = np.delete(fit, np.s_[max(best - 10, 0) : best + 11])
    is_clear = fit[best] > _CLEAR * rivals.max() and fit[best] > 10 * chance
    return (best - len(other) + 1) * _HOP / _RATE if is_clear else None
