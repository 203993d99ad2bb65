"""Chooses splats to keep. Each function returns a mask."""

from __future__ import annotations

from itertools import product

import numpy as np

from ..scene.data import Array
from .data import Splats

_REACH = 6.0  # in a splat's own standard deviations
_BITS = 21  # of a cell's index along each axis


def inside(splats: Splats, box_from_splats: Array, low: Array, high: Array) -> Array:
    """Those whose centres lie between two corners, after the [4, 4] matrix."""
    local = splats.positions @ box_from_splats[:3, :3].T + box_from_splats[:3, 3]
    return ((local >= low) & (local <= high)).all(axis=1)


def not_floating(splats: Splats, neighbours: int) -> Array:
    """Those with at least so many others near. Near grows with a splat's size, which spares a sparse, coarse sky."""
    counts = np.zeros(len(splats), int)
    if not len(splats):
        return counts > 0
    sizes = splats.scales.max(axis=1)
    typical = max(float(np.median(sizes)), 1e-12)
    levels = np.ceil(np.log2(np.maximum(sizes, typical) / typical)).astype(int)
    steps = np.array([1 << 2 * _BITS, 1 << _BITS, 1])
    offsets = splats.positions - np.median(splats.positions, axis=0)
    for level in np.unique(levels).tolist():
        cells = np.floor(offsets / (_REACH * typical * 2.0**level)).clip(2 - 2 ** (_BITS - 1), 2 ** (_BITS - 1) - 2)
        keys = cells.astype(np.int64) @ steps
        occupied, members = np.unique(keys, return_counts=True)
        asked, back = np.unique(keys[levels == level], return_inverse=True)
        near = np.zeros(len(asked), int)
        for shift in np.array(list(product((-1, 0, 1), repeat=3))) @ steps:
            found = np.searchsorted(occupied, asked + shift).clip(0, len(occupied) - 1)
            near += members[found] * (occupied[found] == asked + shift)
        counts[levels == level] = near[back] - 1
    return counts >= neighbours


def most_visible(splats: Splats, count: int) -> Array:
    """By opacity times the area that each shows. Equals are picked evenly, not from one end of the file."""
    scales = splats.scales.astype(float)
    area = np.sqrt(np.square(scales * np.roll(scales, 1, axis=1)).sum(axis=1))
    weight = splats.opacities * area * np.random.default_rng(0).uniform(1, 1.001, len(splats))
    keep = np.full(len(splats), count >= len(splats))
    if 0 < count < len(splats):
        keep[np.argpartition(-weight, count)[:count]] = True
    return keep
