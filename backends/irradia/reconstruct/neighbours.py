"""Which views see the same things."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..scene.data import Array
from .covisibility import observations
from .sphere import Lens
from .views import Views, one_of_each

_BEST_ANGLE = np.radians(9)
_WITNESSES = 64
_SAMPLE = 150  # of a view's points


@dataclass
class Neighbours:
    """Indices of views."""

    sources: tuple[tuple[int, ...], ...]  # for stereo, by photo, the best first
    others: tuple[int, ...]  # they share its points, or look at them
    witnesses: tuple[int, ...]  # in order, itself included: any that its splats might get in the way of


def _probes(lens: Lens, depths: Array) -> Array:
    """[N, 3] points all over the picture, also nearer than the features, which crowd where matching is easy."""
    pixels = (np.mgrid[:8, :8].reshape(2, -1).T + 0.5) / 8 * lens.size
    rays = lens.rays(pixels)
    return np.concatenate(
        [lens.position + rays * each for each in np.percentile(depths if len(depths) else 1, [3, 40])]
    )


def _covering(worth: Array, count: int) -> list[int]:
    """Rows of [views, points]. A point counts less with each view that serves it."""
    chosen: list[int] = []
    served = np.zeros(worth.shape[1])
    for _ in range(min(count, int(worth.any(axis=1).sum()))):
        gains = np.sqrt(served + worth + 0.05).sum(axis=1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        served += worth[chosen[-1]]
    return chosen


def neighbours(views: Views, sources: int = 5, others: int = 8) -> list[Neighbours]:
    """They are chosen among whole photos, so a panorama's faces share theirs."""
    stations, seen, found = views.stations, views.seen, list[Neighbours]()
    lenses = [view.lens for view in one_of_each(views.views)]
    observes, most = observations(seen, len(views.points)).T.tocsr(), _WITNESSES // min(len(stations[0]), 4)
    eyes, focals = np.array([each.position for each in lenses]), np.array([each.focal[0] for each in lenses])
    for index, lens in enumerate(lenses):
        own = seen[index] if len(seen[index]) >= 8 else np.flatnonzero(lens.project(views.points)[1])
        depths, own = lens.project(views.points[own])[1], own[:: len(own) // _SAMPLE + 1]
        shared = observes[own].toarray().T  # [photos, points]
        near = np.lexsort((np.linalg.norm(eyes - eyes[index], axis=1), -shared.sum(axis=1)))[:_WITNESSES]
        near, probes = near[near != index], _probes(lens, depths[depths > 0])
        points = np.concatenate([views.points[own], probes])
        rays = points - eyes[[index, *near], None]
        lengths = np.linalg.norm(rays, axis=2) + 1e-12
        angle = np.arccos(((rays[1:] * rays[0]).sum(axis=2) / lengths[1:] / lengths[0]).clip(-1, 1))
        zoom = np.log(lengths[1:] / lengths[0] * focals[index] / focals[near, None])
        is_inside = np.array([lenses[other].project(points)[1] > 0 for other in near]).reshape(angle.shape)
        # Features often fail to match where stereo still works, so merely looking at a point counts too.
        worth = (np.pad(shared[near], ((0, 0), (0, len(probes)))) + 0.4 * is_inside) / (1 + (angle / 0.6) ** 4)
        for_stereo = worth * np.minimum(angle / _BEST_ANGLE, 1) * np.exp(-1.5 * zoom**2)
        best = near[_covering(for_stereo, sources)], near[_covering(worth, others)]
        closest = np.argsort(np.linalg.norm(eyes - eyes[index], axis=1))
        spread = range(0, len(eyes), len(eyes) // 12 + 1)
        witnesses = list(dict.fromkeys(map(int, [index, *near[:24], *spread, *closest[:most]])))[:most]
        found += [
            Neighbours(
                tuple(tuple(stations[each]) for each in best[0]),
                tuple(view for each in np.union1d(*best) for view in stations[each]),
                tuple(view for each in sorted(witnesses) for view in stations[each]),
            )
        ] * len(stations[index])
    return found
