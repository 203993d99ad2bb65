"""A room's floor, ceiling and walls, also where they are blank, from the pixels that stereo is sure of.

Space is cut into boxes wherever points crowd along the room's axes. One graph cut calls each box empty or solid: rays
empty the boxes that they cross and fill the one where they end, and surface has a price by its area. So a wall runs
flat between its corners (Furukawa et al. 2009).
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import scipy  # which loads `signal`, half a second's work, only once it is used
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from ..scene.data import Array
from .floor import Floor, Sightings, storeys
from .pinhole import Pinhole, pixel_centres

_STEPS = 24  # samples along a ray
_MOST_CUTS = 48  # at crowds of points, along an axis
_LEEWAY = 0.04  # of a ray's length
# Lengths here are in typical distances: the grain of the search for planes, the widest box, how far the shell reaches
# past a camera, and from where on a longer ray counts no more, since false matches are often far.
_GRAIN, _WIDEST, _REACH, _FAR = 0.003, 0.15, 5.0, 1.3
# Costs, over that of losing a seen surface: of any surface, of a ray through solid, and of solid itself. The last
# keeps a room from shrinking round its rays.
_SURFACE, _CARVING, _SOLID = 0.9, 9.0, 0.2
_DISCOUNT = 0.95  # at most, on a surface in a plane that many points lie on


def _cuts(values: Array, weights: Array, eyes: Array) -> Array:
    """Along one axis: at crowds of points, and between those where they lie far apart."""
    counts, edges = np.histogram(values, np.arange(eyes.min() - _REACH, eyes.max() + _REACH, _GRAIN), weights=weights)
    peaks, about = scipy.signal.find_peaks(smooth := gaussian_filter1d(counts, 2), distance=8, prominence=0)
    best = np.argsort(-about["prominences"])[:_MOST_CUTS]
    peaks = peaks[best[about["prominences"][best] > 0.01 * smooth.max()]]
    found = np.sort([*(edges[peaks] + _GRAIN / 2), eyes.min() - 0.1, eyes.max() + 0.1])
    widest = max(_WIDEST, np.ptp(found) / _MOST_CUTS)
    between = [np.linspace(a, b, int((b - a) / widest) + 1, endpoint=False) for a, b in pairwise(found)]
    return np.concatenate([[found[0] - _WIDEST], *between, [found[-1], found[-1] + _WIDEST]])


def _prices(values: Array, weights: Array, cuts: Array) -> Array:
    crowds = np.array([weights[abs(values - each) < 0.008].sum() for each in cuts[1:-1]])
    return _SURFACE * (1 - _DISCOUNT * crowds / (crowds + crowds.mean() + 1e-12))


def _least_cut(if_solid: Array, if_empty: Array, sides: list[Array]) -> Array:
    """Whether each box is solid, from the cost of either, and that of a surface across each axis between neighbours."""
    index, count = np.arange(if_solid.size).reshape(if_solid.shape), if_solid.size
    links = [(np.full(count, count), index, if_solid), (index, np.full(count, count + 1), if_empty)]
    for axis, side in enumerate(sides):
        one, other = index.take(range(index.shape[axis] - 1), axis), index.take(range(1, index.shape[axis]), axis)
        links += [(one, other, cost := np.broadcast_to(side, one.shape)), (other, one, cost)]
    starts, ends, costs = (np.concatenate([each.ravel() for each in column]) for column in zip(*links, strict=True))
    whole = np.minimum(costs * 2**28 / (if_solid.sum()), 2**28).astype(np.int32)
    graph = csr_array((whole, (starts.astype(np.int32), ends.astype(np.int32))), (count + 2, count + 2))
    reached = breadth_first_order(
        graph - maximum_flow(graph, count, count + 1).flow > 0, count, return_predecessors=False
    )
    return ~np.isin(index, reached)


class Shell:
    def __init__(self, seen: Sightings, eyes: Array, floor: Floor, distance: float) -> None:
        """`eyes` are the cameras' positions, in the world. All is solid beneath the lowest floor, and all round."""
        self._from_world, drop = np.array(floor.axes) / distance, floor.drop / distance
        eyes = eyes @ self._from_world.T
        ground = storeys(eyes[:, 2], eyes[:, 2], 1).min() - drop
        kept = seen.points[:, 2] / distance > ground - 0.05 * drop
        starts, points, angles = seen.eyes[kept] / distance, seen.points[kept] / distance, seen.angles[kept]
        lengths = np.linalg.norm(points - starts, axis=1)
        weights = angles * np.minimum(lengths, 1)
        *level, upward = (_cuts(points[:, axis], weights, eyes[:, axis]) for axis in range(3))
        self._cuts = [*level, np.array([ground - 1, ground, *upward[upward > ground + 0.03 * drop]])]
        self._shape, random = tuple(len(each) - 1 for each in self._cuts), np.random.default_rng(0)
        # A surface is seen by more cameras in a larger capture, but only by those around it.
        areas = angles * np.minimum(lengths, _FAR) ** 2 * 8 / min(len(eyes), 12)

        def tally(shares: Array | float, amounts: Array) -> Array:
            boxes = self._boxes(starts + (points - starts) * np.reshape(shares, (-1, 1)))
            return np.bincount(boxes, amounts, np.prod(self._shape)).reshape(self._shape)

        x, y, z = np.ix_(*map(np.diff, self._cuts))
        if_solid, inner = _SOLID * x * y * z, (slice(1, -1),) * 3
        for step in range(_STEPS):
            shares = (step + random.random(len(points))) / _STEPS * (1 - _LEEWAY)
            if_solid += tally(shares, areas * lengths * _CARVING / _STEPS)
        if_solid.flat[self._boxes(eyes)] += 10
        if_empty = np.pad(tally(1 + _LEEWAY, areas)[inner], 1, constant_values=1e9)
        prices = np.ix_(*(_prices(points[:, axis], weights, cuts) for axis, cuts in enumerate(self._cuts)))
        sides = [y * z * prices[0], x * z * prices[1], x * y * prices[2]]
        self._is_solid = _least_cut(np.pad(if_solid[inner], 1), if_empty, sides).ravel()

    def _boxes(self, points: Array) -> Array:
        places = [np.searchsorted(cuts[1:-1], points[..., axis]) for axis, cuts in enumerate(self._cuts)]
        return np.ravel_multi_index(places, self._shape)

    def nearness(self, pinhole: Pinhole) -> Array:
        """[H, W]: of the first solid box along each ray."""
        eye = self._from_world @ pinhole.position
        rays = pinhole.rays(pixel_centres(pinhole.size)).reshape(-1, 3) @ self._from_world.T + 1e-12
        depths = np.hstack([(cuts - eye[axis]) / rays[:, axis, None] for axis, cuts in enumerate(self._cuts)])
        depths = np.sort(np.where(depths > 0, depths, 1e30))[:, : (depths > 0).sum(axis=1).max()]
        is_solid = self._is_solid[self._boxes(eye + rays[:, None] * depths[..., None] * (1 + 1e-9))]
        return 1 / depths[np.arange(len(rays)), is_solid.argmax(axis=1)].reshape(pinhole.size[::-1])
