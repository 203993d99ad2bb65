"""Finds planes among points, by RANSAC."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..scene.data import Array

Plane = tuple[Array, float]  # a unit normal, and its product with the plane's points
_POINTS, _TRIALS = 1500, 400


def fullest(
    points: Array, eye: Array, tolerance: float, least: float, is_fit: Callable[[Array, Array], Array] | None = None
) -> Plane | None:
    """Facing the eye, with at least that share of the points on it.

    `is_fit` judges trials by their normals [T, 3] and the points' heights over them [N, T].
    """
    if len(points) < 20:
        return None
    random = np.random.default_rng(0)
    points = (points[random.permutation(len(points))[:_POINTS]] - eye).astype(np.float32)
    a, b, c = points[random.integers(len(points), size=(3, _TRIALS))]
    # Half of the trials are of points near each other, which finds small planes too.
    close = np.argpartition((points**2).sum(axis=1) - 2 * a[::2] @ points.T, len(points) // 10)[:, : len(points) // 10]
    b[::2], c[::2] = points[np.take_along_axis(close, random.integers(close.shape[1], size=(len(close), 2)), 1).T]
    normals = np.cross(b - a, c - a)
    normals *= (-np.sign((normals * a).sum(axis=1)) / (np.linalg.norm(normals, axis=1) + 1e-30))[:, None]
    heights = points @ normals.T - (levels := (normals * a).sum(axis=1))
    support = (
        (abs(heights) < tolerance).mean(axis=0)
        * (levels < -5 * tolerance)
        * (is_fit(normals, heights) if is_fit else 1)
    )
    if support.max() < least:
        return None
    on = points[abs(heights[:, support.argmax()]) < tolerance]
    normal = np.linalg.svd(on - on.mean(axis=0), full_matrices=False)[2][2].astype(float)
    normal *= np.sign(normal @ normals[support.argmax()])
    return normal, float((on.mean(axis=0) + eye) @ normal)


def ground(points: Array, eye: Array, up: Array, tolerance: float, least: float, most_tilt: float) -> Plane | None:
    """The fullest plane that is within `most_tilt` degrees of level, and has next to nothing beneath it."""

    def is_fit(normals: Array, heights: Array) -> Array:
        return (normals @ up > np.cos(np.radians(most_tilt))) & ((heights < -4 * tolerance).mean(axis=0) < 0.05)

    return fullest(points, eye, tolerance, least, is_fit)
