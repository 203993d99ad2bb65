"""Gives a depth to the pixels that stereo is unsure of: blank walls, sky, and whatever moved.

Each region chooses among a few guesses the one that the other views contradict least. So a wall keeps to its plane,
the sky goes far away, and a passer-by goes behind the surfaces that the others see.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from ..gi.arrays import Float, Vec3, dr, grey
from ..gi.fused import Row
from . import planes
from .filling import blur, spread
from .maps import Maps
from .neighbours import Neighbours
from .photos import fitted
from .views import Views, resize, size_of, unproject
from .witnesses import Sight, Witnesses

FARTHEST = 40  # typical distances
_PLANES = 3
_NO_EVIDENCE, _IN_THE_WAY, _CONFIRMED = 0.12, 0.1, 0.1  # as differences in colour


def _object(own: Row, sight: Sight, sums: Row) -> Row:
    *color, alpha, nearness, confidence = sight.shown[:6]
    difference = dr.minimum(grey(abs(Vec3(color) - Vec3(own[1:4]))) + 1 - alpha, 0.3)
    ratio = sight.nearness / (nearness + 1e-20)
    hidden, ahead = confidence & (ratio < 0.92), confidence & (ratio > 1.08)
    difference -= _CONFIRMED * confidence & (abs(ratio - 1) < 0.04)
    weight = Float(sight.is_inside) * dr.exp(dr.clip(sight.zoom, -2, 1))
    return [sums[0] + weight * (dr.lerp(difference, _NO_EVIDENCE, hidden) + ahead * _IN_THE_WAY), sums[1] + weight]


def is_blue(color: Tensor) -> Tensor:
    """As a clear sky is."""
    return (color[2] > color[0] + 0.1) & (color[2] > color[1]) & (color[2] > 0.45)


class Completion:
    """From the maps "checked", [2, H, W]: nearness and confidence."""

    _SIDE = 64  # at which the guesses are compared

    def __init__(self, views: Views, around: list[Neighbours], maps: Maps) -> None:
        self._views, self._around, self._maps, self._far = views.views, around, maps, 1 / (FARTHEST * views.distance)
        self._small, self._witnesses = lru_cache(256)(self._shrink), lru_cache(1)(self._summon)

    def _shrink(self, index: int) -> Tensor:
        """[6, H, W]: the picture, the confident nearness and the confidence."""
        (nearness, confidence), view = self._checked(index), self._views[index]
        size = fitted(view.pinhole.size, self._SIDE)
        total, sure = adaptive_avg_pool2d(torch.stack([nearness * confidence, confidence]), size[::-1])
        return torch.cat([view.picture(size), (total / (sure + 1e-9))[None], sure[None]])

    def _summon(self, indices: tuple[int, ...]) -> Witnesses:
        return Witnesses([self._views[index].pinhole for index in indices], list(map(self._small, indices)))

    def _planes(self, index: int) -> list[Tensor]:
        """Nearness over the small picture: of the ground, or 0, and of the other planes that the views around show."""
        pinhole, around = self._views[index].pinhole, [index, *self._around[index].others]
        parts = [unproject(self._small(i)[4], self._views[i].pinhole)[self._small(i)[5] > 0.4] for i in around]
        points, eye, sure = torch.cat(parts).cpu().numpy(), pinhole.position, self._small(index)[4]
        up = -np.mean([self._views[i].pinhole.rotation[1] for i in around], axis=0)
        tolerance = 0.008 * float(np.median(np.linalg.norm(points - eye, axis=1))) if len(points) else 0.0
        found = [planes.ground(points, eye, up / (np.linalg.norm(up) + 1e-9), tolerance, least=0.04, most_tilt=65)]
        for _ in range(_PLANES):
            points = points[abs(points @ found[-1][0] - found[-1][1]) > 2 * tolerance] if found[-1] else points
            found.append(planes.fullest(points, eye, tolerance, least=0.08))
        rays = unproject(torch.ones_like(sure), pinhole) - sure.new_tensor(eye)
        return [rays @ rays.new_tensor(each[0] / (each[1] - each[0] @ eye)) if each else 0 * sure for each in found]

    def _objections(self, index: int, guesses: Tensor) -> Tensor:
        """Of the other views, to each of these nearnesses [K, H, W]."""
        asked = torch.cat([guesses[None], self._small(index)[:3, None].expand(-1, *guesses.shape)])
        total, weight = self._witnesses(self._around[index].witnesses).ask(
            self._views[index].pinhole, asked, 2, _object
        )
        return (total + _NO_EVIDENCE) / (weight + 1)

    def _checked(self, index: int) -> Tensor:
        return self._maps.get("checked", index)

    def _guess(self, index: int) -> Tensor:
        """[1, H, W], small."""
        small = self._small(index)
        color, known, sure = small[:3], small[4], small[5]
        between = spread(known[None], 20 * sure**2, color)[0]
        floor, *walls = self._planes(index)
        # A blend of its surroundings would level the ground off towards the picture's edge.
        is_ground = spread(((known - floor).abs() < 0.03 * known).float()[None], 20 * sure**2, color)[0] > 0.6
        between = torch.where(is_ground, floor, between)
        stacked = torch.stack([between, *walls, between * 0.6, between * 0.3, between * 0]).maximum(
            floor.clamp(min=self._far)
        )
        ratio = stacked / stacked[0]
        costs = self._objections(index, stacked) + 0.05 * (1 - torch.minimum(ratio, 1 / ratio))
        costs += 0.05 * (ratio - 1.3).clamp(0, 1)  # nothing says that it is nearer than its surroundings
        costs[-1] -= 0.1 * (is_blue(color) & (floor <= 0))
        return stacked.gather(0, spread(costs, 0.05 * (1 - sure) + 1e-4, color).argmin(0)[None])

    def complete(self, index: int) -> Tensor:
        nearness, confidence = self._checked(index)
        size = size_of(nearness)
        is_open, weight = (blur(confidence, 3) < 0.1) * 0.3, 10 * confidence**2
        values = (nearness * weight + resize(self._guess(index), size)[0] * is_open) / (weight + is_open + 1e-20)
        filled = spread(values[None], weight + is_open, self._views[index].picture(size)[:3])[0]
        return torch.stack([filled.clamp(min=self._far), confidence])
