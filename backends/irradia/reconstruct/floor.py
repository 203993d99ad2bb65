"""Finds the floor, and the tables and beds above it, among the pixels that the geometry is sure of."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy  # which loads `signal`, half a second's work, only once it is used
from scipy.ndimage import gaussian_filter1d

from ..scene.data import Array
from .maps import Maps
from .views import Views, size_of

_SAMPLES = 360_000  # of all pixels
_STOREY = 0.3  # typical distances, within which cameras are taken to stand on one floor
_GRAIN, _STEEP = 0.005, 0.3  # of the logarithm of a drop; and the sine of the flattest ray that counts
_LEVEL, _SURE = 0.1, 0.01  # of the fullest level, that another needs; and steradians of a sure floor, for each camera


@dataclass
class Sightings:
    """Sure pixels, in the room's axes."""

    eyes: Array  # [N, 3]
    points: Array  # [N, 3]
    angles: Array  # [N]: the solid angle that each stands for

    @staticmethod
    def of(views: Views, maps: Maps, name: str, axes: Array) -> Sightings:
        """From maps of nearness and confidence."""
        parts, random = [], np.random.default_rng(0)
        for index, view in enumerate(views.views):
            pinhole = view.pinhole.resized(size_of(planes := maps.get(name, index)))
            pixels = random.integers(pinhole.size, size=(count := _SAMPLES // len(views.views), 2))
            nearness, confidence = planes.cpu().numpy()[:, pixels[:, 1], pixels[:, 0]]
            rays, is_sure = pinhole.rays(pixels + 0.5), (confidence > 0.3) & (nearness > 0)
            angles = confidence * np.prod(pinhole.size / pinhole.focal) / count / np.linalg.norm(rays, axis=1) ** 3
            eyes = np.tile(pinhole.position, (is_sure.sum(), 1))
            parts.append((eyes @ axes.T, (eyes + rays[is_sure] / nearness[is_sure, None]) @ axes.T, angles[is_sure]))
        return Sightings(*map(np.concatenate, zip(*parts, strict=True)))


def storeys(heights: Array, among: Array, distance: float) -> Array:
    """For each height, the median one of the cameras `among` that stand on the same floor."""
    unique, back = np.unique(heights, return_inverse=True)
    gaps = abs(unique[:, None] - among)
    return np.array([np.median(among[each <= each.min() + _STOREY * distance]) for each in gaps])[back]


@dataclass
class Floor:
    axes: list[list[float]]  # the room's, with up last
    drops: list[float]  # from a storey's cameras down to each level surface. The floor is the last
    is_sure: bool

    @property
    def drop(self) -> float:
        return self.drops[-1]

    @staticmethod
    def of(seen: Sightings, axes: Array, distance: float, error: float = 0.01) -> Floor:
        """The lowest level that stands out. Reflections in a polished floor lie beneath it, but at no one level.

        `error` is typical of the depths, as a share of them.
        """
        cameras, rays = np.unique(seen.eyes[:, 2].round(6)), seen.points - seen.eyes
        falls = storeys(seen.eyes[:, 2], cameras, distance) - seen.points[:, 2]
        is_steep = (-rays[:, 2] > _STEEP * np.linalg.norm(rays, axis=1)) & (falls > 0)
        logs, angles = np.log(falls[is_steep] / distance), seen.angles[is_steep]
        counts, edges = np.histogram(logs, np.arange(-4, 3, _GRAIN), weights=angles)
        peaks, about = scipy.signal.find_peaks(
            smooth := gaussian_filter1d(counts, error / _GRAIN), prominence=0, wlen=20 * error / _GRAIN + 1
        )
        if not len(peaks):
            return Floor(axes.tolist(), [distance / 2], False)
        peaks = peaks[about["prominences"] >= _LEVEL * about["prominences"].max()]
        levels = [np.median([middle, *logs[abs(logs - middle) < 1.5 * error]]) for middle in edges[peaks] + _GRAIN / 2]
        is_sure = 6 * error / _GRAIN * smooth[peaks[-1]] > _SURE * len(cameras)
        return Floor(axes.tolist(), (distance * np.exp(levels)).tolist(), bool(is_sure))
