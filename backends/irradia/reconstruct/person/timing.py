"""Finds the person whom all clips show, and how much later each clip started, from the way that the joints move."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...scene.data import Array
from .skeleton import MAIN
from .survey import Track

REACH_S = 30.0  # the largest offset that is looked for
_STEP_S, _SAMPLES = 1 / 30, 150
_NOISE_M = 0.015


def best_rotation(products: Array) -> Array:
    """The R that makes the most of trace(R productsᵀ)."""
    left, _, right = np.linalg.svd(products)
    return left * (1, 1, np.linalg.det(left @ right)) @ right


def _mismatch(one: Track, other: Track) -> float:
    """From 0 to about 1. Of two views at the same times, each joint's motion counts, and not its mean place."""
    weight = (one.sureness * other.sureness)[:, MAIN, None]
    if weight.sum() < 8:
        return 1.0
    scales = [0.85 / np.median(np.linalg.norm(each.windows[:, 1], axis=1)) for each in (one, other)]  # to metres
    parts = one.shape_m, other.shape_m, one.pixels * scales[0], other.pixels * scales[1]
    values = np.concatenate(parts, axis=2)[:, MAIN]
    motion = values - (values * weight).sum(0) / (weight.sum(0) + 1e-9)
    whole, moving = (
        (each * weight).reshape(-1, 10).T @ each.reshape(-1, 10) / weight.sum()
        for each in (values - (values * weight).sum((0, 1)) / weight.sum(), motion)
    )
    # The guessed shapes differ by one rotation.
    spread = np.trace(moving[:6, :6]) + 6 * _NOISE_M**2
    shapes = 1 - 2 * (best_rotation(whole[:3, 3:6]) * moving[:3, 3:6]).sum() / spread
    # And the pixels obey one linear equation, as both cameras are far from the person.
    normal = np.linalg.eigh(whole[6:, 6:])[1][:, 0]
    halves = np.outer(normal, normal) * moving[6:, 6:]
    pixels = (halves.sum() + _NOISE_M**2) / (halves[:2, :2].sum() + halves[2:, 2:].sum() + _NOISE_M**2)
    return float(shapes + pixels) / 2


def _best_offset(first: Track, other: Track, known: float | None) -> tuple[float, float]:
    """With its mismatch. Short overlaps match by chance, and among equals the least offset wins."""
    shortest = min(np.ptp(first.times), np.ptp(other.times))

    def cost(offset: float) -> float:
        start, end = max(first.times[0], other.times[0] + offset), min(first.times[-1], other.times[-1] + offset)
        if known is None and end - start < min(0.4 * shortest, 3):
            return np.inf
        times = np.linspace(start, end, int(np.clip((end - start) / _STEP_S + 1, 1, _SAMPLES)))
        lacking = 1 - (end - start + 1e-3) / (shortest + 1e-3)
        return _mismatch(first.at(times), other.at(times - offset)) + 0.25 * lacking + 0.04 * np.tanh(abs(offset))

    reach = round(REACH_S / _STEP_S)
    offsets = np.arange(-reach, reach + 1) * _STEP_S if known is None else np.array([known])
    costs = np.array([cost(each) for each in offsets])
    return float(offsets[costs.argmin()]), float(costs.min())


def match(tracks: Sequence[Sequence[Track]], known: Sequence[float | None]) -> tuple[list[Track], list[float]]:
    """One of each clip's tracks, and the second of the first clip at which each clip starts."""

    def modesty(track: Track, own: Sequence[Track]) -> float:
        return 0.3 * float(1 - track.prominence / own[0].prominence)

    choices = []
    for first in tracks[0]:
        rows = [(modesty(first, tracks[0]), first, 0.0)]
        for own, offset in zip(tracks[1:], known[1:], strict=True):
            fits = [(*_best_offset(first, each, offset), each) for each in own]
            rows.append(min(((cost + modesty(each, own), each, by) for by, cost, each in fits), key=lambda r: r[0]))
        choices.append(rows)
    best = min(choices, key=lambda rows: sum(row[0] for row in rows))
    return [row[1] for row in best], [row[2] for row in best]
