"""Which views see the same things."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ..scene.data import Array
from .pinhole import Pinhole
from .views import Views

_BEST_ANGLE = np.radians(9)
_WITNESSES = 64
_SAMPLE = 150  # of a view's points


@dataclass
class Neighbours:
    """Indices of views."""

    sources: list[int]  # for stereo, the best first
    others: list[int]  # they share its points, or look at them
    witnesses: tuple[int, ...]  # in order, itself included: any that its splats might get in the way of


def _probes(pinhole: Pinhole, depths: Array) -> Array:
    """[N, 3] points all over the picture, also nearer than the features, which crowd where matching is easy."""
    pixels = (np.mgrid[:8, :8].reshape(2, -1).T + 0.5) / 8 * pinhole.size
    rays = pinhole.rays(pixels)
    return np.concatenate(
        [pinhole.position + rays * each for each in np.percentile(depths if len(depths) else 1, [3, 40])]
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
    pinholes, found = [view.pinhole for view in views.views], []
    starts = np.cumsum([0, *(len(view.seen) for view in views.views)])
    columns = np.concatenate([view.seen for view in views.views])
    observes = csr_array((np.ones(len(columns)), columns, starts), (len(pinholes), len(views.points))).T.tocsr()
    eyes, focals = np.array([each.position for each in pinholes]), np.array([each.focal[0] for each in pinholes])
    for index, view in enumerate(views.views):
        own = view.seen if len(view.seen) >= 8 else np.flatnonzero(view.pinhole.project(views.points)[1])
        own = own[:: len(own) // _SAMPLE + 1]
        shared = observes[own].toarray().T  # [views, points]
        near = np.lexsort((np.linalg.norm(eyes - eyes[index], axis=1), -shared.sum(axis=1)))[:_WITNESSES]
        near, probes = near[near != index], _probes(view.pinhole, views.depths(view)[1])
        points = np.concatenate([views.points[own], probes])
        rays = points - eyes[[index, *near], None]
        lengths = np.linalg.norm(rays, axis=2) + 1e-12
        angle = np.arccos(((rays[1:] * rays[0]).sum(axis=2) / lengths[1:] / lengths[0]).clip(-1, 1))
        zoom = np.log(lengths[1:] / lengths[0] * focals[index] / focals[near, None])
        is_inside = np.array([pinholes[other].project(points)[1] > 0 for other in near]).reshape(angle.shape)
        # Features often fail to match where stereo still works, so merely looking at a point counts too.
        worth = (np.pad(shared[near], ((0, 0), (0, len(probes)))) + 0.4 * is_inside) / (1 + (angle / 0.6) ** 4)
        for_stereo = worth * np.minimum(angle / _BEST_ANGLE, 1) * np.exp(-1.5 * zoom**2)
        best = near[_covering(for_stereo, sources)], near[_covering(worth, others)]
        closest, spread = (
            np.argsort(np.linalg.norm(eyes - eyes[index], axis=1)),
            range(0, len(eyes), len(eyes) // 12 + 1),
        )
        witnesses = list(dict.fromkeys(map(int, [index, *near[:24], *spread, *closest[:_WITNESSES]])))[:_WITNESSES]
        found.append(Neighbours(best[0].tolist(), np.union1d(*best).tolist(), tuple(sorted(witnesses))))
    return found
