"""Completion for panoramas, whose guesses come from the room as a whole: its shell, and the levels of its furniture."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ..gi.arrays import DEVICE
from ..scene.data import Array
from .completion import Completion, is_blue
from .filling import spread
from .floor import Floor, Sightings, storeys
from .maps import Maps
from .neighbours import Neighbours
from .photos import fitted
from .shell import Shell
from .views import Views, resize, size_of, unproject

_TABLES = 3
_OUTDOORS = 5  # camera heights. Where things are typically farther than this, there is no room
_BEHIND = 0.55  # of the shell's nearness, beneath which a match is taken to be false


class RoomCompletion(Completion):
    _SIDE = 96

    def __init__(self, views: Views, around: list[Neighbours], maps: Maps, seen: Sightings, floor: Floor) -> None:
        super().__init__(views, around, maps)
        eyes, self._up = np.array([view.pinhole.position for view in views.views]), np.array(floor.axes[2])
        self._shell, self._wall = (
            Shell(seen, eyes[[own[0] for own in views.stations]], floor, views.distance),
            lru_cache(256)(self._trace),
        )
        above = (heights := eyes @ self._up) - storeys(heights, heights, views.distance)
        self._tables = above[:, None] + floor.drops[-_TABLES - 1 : -1]  # from each view down to them

    def _trace(self, index: int) -> Tensor:
        """[H, W], small: the shell's nearness."""
        pinhole = self._views[index].pinhole
        return torch.tensor(
            self._shell.nearness(pinhole.resized(fitted(pinhole.size, self._SIDE))), device=DEVICE
        ).float()

    def _checked(self, index: int) -> Tensor:
        nearness, confidence = super()._checked(index)
        is_inside = nearness > _BEHIND * resize(self._wall(index)[None], size_of(nearness))[0]
        return torch.stack([nearness, confidence * is_inside])

    def _guess(self, index: int) -> Tensor:
        small, wall, pinhole = self._small(index), self._wall(index), self._views[index].pinhole
        color, known, sure = small[:3], small[4], small[5]
        rays = unproject(torch.ones_like(wall), pinhole) - wall.new_tensor(pinhole.position)
        rise, between = rays @ wall.new_tensor(self._up), spread(known[None], 20 * sure**2, color)[0]
        tables = [(-rise / drop).maximum(wall) for drop in self._tables[index]]
        guesses = torch.stack([wall, between.maximum(_BEHIND * wall), *tables, wall * 0]).clamp(min=self._far)
        costs = self._objections(index, guesses)
        costs[1:] += 0.01
        costs[-1] += torch.where(is_blue(color) & (rise > 0.5 * rays.norm(dim=2)), -0.1, 0.5)  # a skylight
        return guesses.gather(0, spread(costs, torch.full_like(sure, 0.1), color).argmin(0)[None])


def for_panoramas(views: Views, around: list[Neighbours], maps: Maps, axes: Array) -> Completion:
    """The plain one, outdoors or with no floor."""
    floor = Floor.of(seen := Sightings.of(views, maps, "checked", axes), axes, views.distance)
    if floor.is_sure and views.distance < _OUTDOORS * floor.drop:
        return RoomCompletion(views, around, maps, seen, floor)
    return Completion(views, around, maps)
