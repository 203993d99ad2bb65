"""Finds which way is up, and where the ground and the subject are."""

from __future__ import annotations

import numpy as np

from ..scene.data import Array
from .planes import ground

SUBJECT_DISTANCE_M = 2.0  # photos hold no scale, so this one is as good as any


def held_level(rotations: Array) -> Array:
    """People pitch a camera freely but hardly roll it, so up is square to all of the cameras' X axes."""
    across, up = rotations[:, 0], -rotations[:, 1].mean(axis=0)
    weights, found = np.ones(len(across)), up
    for _ in range(5):
        found = np.linalg.solve((across.T * weights) @ across / weights.sum() + 0.02 * np.eye(3), up)
        found /= np.linalg.norm(found) + 1e-12
        weights = 1 / (1 + (across @ found / 0.15) ** 2)
    return found if found.any() else -rotations[0, 1]


def standing(rotations: Array, positions: Array, points: Array, distance: float) -> Array:
    """[4, 4], rigid: to Z up, the ground at Z = 0, the subject over the origin and the first camera facing +Y.

    `rotations` [N, 3, 3] are upright cameras' from the world, and `distance` is typical of them and the points.
    """
    up = held_level(rotations)
    floor = ground(points, positions.mean(axis=0), up, 0.008 * distance, least=0.2, most_tilt=30)
    up, level = floor or (up, float(np.percentile(points @ up, 2)))
    right = next(x for axis in rotations[0] if np.linalg.norm(x := axis - up * (axis @ up)) > 0.5)
    right = right / np.linalg.norm(right)
    matrix = np.eye(4)
    matrix[:3, :3] = right, np.cross(up, right), up
    matrix[:3, 3] = *-np.median(points @ matrix[:2, :3].T, axis=0), -level
    return matrix
