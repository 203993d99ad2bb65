"""Finds the point on some splats that lies under the pointer."""

from __future__ import annotations

import numpy as np

from ..scene.data import Array
from .data import Splats


def pick(splats: Splats, clip_from_object: Array, pointer: Array, reach: Array) -> Array | None:
    """On the pointer's ray, where the splats within `reach` of it turn opaque. Both are [2], in clip space."""
    clip = splats.positions @ clip_from_object[:, :3].T + clip_from_object[:, 3]
    ahead = np.flatnonzero((clip[:, 3] > 0) & (clip[:, 2] > -clip[:, 3]))
    places = clip[ahead, :3] / clip[ahead, 3:]
    for widening in (1, 3, 9):  # a blank surface has few splats
        near = np.flatnonzero(np.linalg.norm((places[:, :2] - pointer) / reach, axis=1) < widening)
        near = near[np.argsort(places[near, 2])]
        weights = np.cumsum(splats.opacities[ahead[near]])
        if len(near) >= 5 or (len(near) and widening == 9):
            # A few floaters in front are passed, and the far side of the subject is not reached.
            point = np.linalg.solve(
                clip_from_object, [*pointer, places[near[np.searchsorted(weights, weights[-1] / 5)], 2], 1]
            )
            return point[:3] / point[3]
    return None
