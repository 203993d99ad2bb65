"""From geometry and a budget to splats, with no optimisation."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from ..raster.projection import Gaussians
from ..splats.data import Splats
from . import backdrop
from .adaptivesplat import cut_off, ranks, weigh
from .clearance import Clearance
from .head import Evidence, gaussians_of
from .maps import Maps
from .neighbours import Neighbours
from .overlap import Overlap, Surface, candidates
from .views import Views


class Candidates:
    """Every pixel that could become a splat."""

    def __init__(self, views: Views, maps: Maps) -> None:
        self.views, self._maps, self._distance = views.views, maps, views.distance
        self.clearance = Clearance(self.views)

    @staticmethod
    def prepare(views: Views, around: list[Neighbours], maps: Maps, report: Callable[[float], None]) -> None:
        """From the maps "depth": all that does not depend on the budget."""
        Overlap(views, around, maps).run(lambda done: report(0.7 * done))
        weigh(views, maps, lambda done: report(0.7 + 0.3 * done))

    def picture(self, index: int) -> Tensor:
        return self.views[index].picture()

    def surface(self, index: int) -> Surface:
        return Surface(*self._maps.get("surface", index))

    def ranks(self, index: int, picture: Tensor) -> Tensor:
        return ranks(self.surface(index), self._maps.get("demand", index), picture, index)

    def backdrop(self, count: int) -> Gaussians:
        chosen = range(0, len(self.views), len(self.views) // 64 + 1)
        glimpses = torch.cat([backdrop.glimpse(self.views[index], self.surface(index)) for index in chosen])
        eyes = glimpses.new_tensor(np.array([view.pinhole.position for view in self.views]))
        reach = self._distance + float((eyes - eyes.mean(0)).norm(dim=1).max()) / 10
        return backdrop.backdrop(glimpses, eyes.mean(0), reach, count)

    def count(self) -> int:
        return sum(int(candidates(self.surface(i), self.picture(i)).sum()) for i in range(len(self.views)))

    def evidence(self, budget: int, report: Callable[[float], None] = lambda done: None) -> Iterator[Evidence]:
        """For each view that keeps any."""
        limit = cut_off((self.ranks(index, self.picture(index)) for index in range(len(self.views))), budget)
        for index, view in enumerate(self.views):
            survives = self.ranks(index, picture := self.picture(index)) < limit
            if survives.any():
                yield Evidence.of(view.pinhole, picture, self.surface(index), survives)
            report((index + 1) / len(self.views))

    def points(self, budget: int, report: Callable[[float], None]) -> Splats:
        found = Gaussians.joined(list(map(gaussians_of, self.evidence(budget, report)))).splats()
        return Splats.of_points(found.positions, found.colors)

    def gaussians(
        self, head: Callable[[Evidence], Gaussians], budget: int, report: Callable[[float], None]
    ) -> Gaussians:
        with torch.no_grad():
            behind = self.backdrop(min(budget // 20, backdrop.MOST))
            parts = map(head, self.evidence(budget - len(behind.positions), report))
            return Gaussians.joined([behind, *map(self.clearance.shrunk, parts)])
