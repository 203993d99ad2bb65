"""Finds which way is up and how the walls run, from the straight edges in pictures. Blank rooms have those too."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..scene.data import Array
from ..tasks import in_parallel
from .photos import fitted
from .views import View

_SIDE, _SHORTEST = 512, 0.08  # of the pictures, and of an edge, in radians
_BINS = 360  # over a quarter turn


def _edges(view: View) -> Array:
    """[N, 3]: the normals of the planes through each edge and the camera, as long as the edge's angle."""
    pinhole = view.pinhole.resized(fitted(view.pinhole.size, _SIDE))
    grey = view.picture(pinhole.size)[:3].mean(0).cpu().numpy()
    found = cv2.createLineSegmentDetector(quant=1.0).detect((255 * grey).astype(np.uint8))[0]
    rays = pinhole.rays(np.zeros((0, 2, 2)) if found is None else found.reshape(-1, 2, 2) + 0.5)
    rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    normals = np.cross(rays[:, 0], rays[:, 1])
    return normals[np.linalg.norm(normals, axis=1) > _SHORTEST]


def _square_to(normals: Array, weights: Array, guess: Array, tolerances: Sequence[float]) -> Array:
    """The direction near the guess that most edges run along. It stays the guess if there are few."""
    found = guess
    for tolerance in np.radians(tolerances):
        own = weights * np.exp(-((normals @ found / tolerance) ** 2))
        found = np.linalg.solve((normals.T * own) @ normals + 0.3 * np.eye(3), guess)
        found /= np.linalg.norm(found)
    return found


def axes(views: Sequence[View], up: Array) -> Array:
    """[3, 3]: rows along two walls and upwards, right-handed, from an `up` that is right to some degrees."""
    edges = np.concatenate(list(in_parallel(_edges, views[:: len(views) // 100 * 5 + 1])))
    normals = edges / (weights := np.linalg.norm(edges, axis=1))[:, None]
    up = _square_to(normals, weights, up, [6, 6, 4, 4, 2, 2, 1, 1, 0.5, 0.5])
    first = np.cross(up, np.eye(3)[abs(up).argmin()])
    level = np.array([first, np.cross(up, first)]) / np.linalg.norm(first)
    # A level edge runs square to its normal and to up. One at the horizon says nothing of its heading.
    headings, rise = np.arctan2(*(normals @ level.T).T[::-1]), abs(normals @ up)
    votes = np.histogram(
        headings % (np.pi / 2), _BINS, (0, np.pi / 2), weights=weights * (rise > 0.15) * (1 - rise**2)
    )[0]
    turn = (gaussian_filter1d(votes, 2, mode="wrap").argmax() + 0.5) * np.pi / 2 / _BINS
    along = (np.cos(turn), np.sin(turn)) @ level
    return np.array([along, np.cross(up, along), up])
