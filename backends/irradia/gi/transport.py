"""Keeps the solved light transport for a stage, and decides when a view needs more of it."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

import numpy as np
import torch

from ..scene.data import Camera, Limits, Ray
from . import hoct, pitg
from .arrays import Bool, Vec3, dr, uniform
from .beacons import Beacons, fit
from .grid import Grid
from .lens import Lens
from .model import Model
from .patches import gather_patches
from .replay import replayed
from .stage import Stage
from .walks import CELL, DIRECTION, LAMPS, LENGTH, NORMAL, POSITION, SHADOW_RAY_SKY, SKY, WEIGHT, Records, walk

_TOLERATED_UNEVENNESS, _MOST_EXTRA = 4.0, 3
_RAYS_PER_RECORD = 3  # so many rays can fly on through a gap in the time that a record takes to walk and solve
_TOLERATED_GAPS = 0.04, 0.35  # the share of rays that may newly find no tokens, at least and at most


def _unevenness(records: Records) -> float:
    """The standard deviation of the records' own light, over its mean."""
    light = records.values[:, LAMPS.start : SKY.stop].sum(dim=1).double()
    return float(light.std() / light.mean()) if len(light) > 1 and light.mean() > 0 else 0.0


class Transport:
    def __init__(self, stage: Stage, model: Model, camera: Camera, records: int, seed: int = 0) -> None:
        self._stage, self._model, self.budget, self._seed = stage, model, records, seed
        self.camera = self._served = self._covered = camera
        lens = Lens(camera)
        self.grid = Grid(stage, lens)
        self.beacons = Beacons()
        if records:
            self._solve(self._measure(lens, records), lens)

    def _measure(self, lens: Lens, records: int) -> Records:
        found = walk(self._stage, self.grid, lens, records, self._seed)
        # Where a few bright spots light everything, their noise would show in the whole picture.
        if (wanted := min((_unevenness(found) / _TOLERATED_UNEVENNESS) ** 2, _MOST_EXTRA + 1)) > 1.5:
            more = walk(self._stage, self.grid, lens, round(2 * wanted - 2) * records // 2, self._seed + 2**18)
            found = more.joined(found, len(more) + len(found))
        return found

    def _solve(self, records: Records, lens: Lens) -> None:
        self._records, self.patches = records, gather_patches(records)
        patches, model = self.patches, self._model
        self.token_count = len(patches.part_sizes) * hoct.QUERIES
        radiance = torch.zeros_like(patches.tint)
        if len(patches):
            self._tokens = model.tokens(patches)
            radiance = self._radiance(self._stage.settings)
            self.beacons = self._fit_beacons(radiance)
        self.grid.store(patches.key, radiance)
        self._gaps = self.grid.gaps(lens)

    def _radiance(self, limits: Limits) -> torch.Tensor:
        # A ray that is shorter than a cell bounces again.
        stride = 1 + float((self._records.values[:, LENGTH] < 0.8).float().mean())
        return pitg.solve(self.patches, self._tokens, self._model.attention, limits, stride)

    def after(self, bounces: int) -> Grid:
        """The grid for paths that have made this many more bounces, and so have fewer left."""
        if not (bounces and len(self.patches)):
            return self.grid
        grid, limits = copy(self.grid), self._stage.settings
        left = replace(limits, bounces=limits.bounces - bounces, diffuse=limits.diffuse - bounces)
        grid.store(self.patches.key, self._radiance(left))
        return grid

    def _fit_beacons(self, radiance: torch.Tensor) -> Beacons:
        records, grey = self._records, torch.nn.functional.pad(radiance.mean(dim=1), (0, 1))  # 0 for no patch
        here, there = grey[self.patches.find(torch.cat([records.key, records.target]))].reshape(2, -1)
        values = records.values
        found = values[:, SKY].mean(dim=1) - values[:, SHADOW_RAY_SKY][:, 0] + values[:, WEIGHT].mean(dim=1) * there
        surprise = (found / (here + 0.2 * here.median() + 1e-30)).clamp(0, 1e3)
        length = (values[:, LENGTH] * values[:, CELL])[:, 0]
        return fit(values[:, POSITION], values[:, NORMAL], values[:, DIRECTION], length, surprise, self.grid.radius_m)

    def serves(self, camera: Camera) -> bool:
        """Whether the tokens hold for a camera that has moved here. Where they have gaps, paths fly on."""
        if camera.key != self._served.key:
            if not (self.budget and self._in_same_space(camera) and self.grid.suits(Lens(camera))):
                return False
            self._served = camera
        return True

    def cover(self, camera: Camera, records: int, rays: int) -> None:
        """Walks again if the budget has grown, or if so many rays from this camera would lose more time in gaps.

        Interrupted, it changes nothing.
        """
        if camera.key == self._covered.key and records <= self.budget:
            return
        lens = Lens(camera)
        self._seed += 1
        tolerated = np.clip(_RAYS_PER_RECORD * records / rays, *_TOLERATED_GAPS)
        if records > self.budget or self.grid.gaps(lens) > self._gaps + tolerated:
            fresh = self._measure(lens, records)
            self._solve(fresh.joined(self._records, len(fresh) + records), lens)
            self.budget = records
        self._covered = camera

    def _in_same_space(self, camera: Camera) -> bool:
        """A floor's patch can run on under a wall, so light measured in one room must not serve the next."""
        start, end = (c.world_from_camera[:3] @ (0, 0, -c.clip_m[0], 1) for c in (self._served, camera))
        distance = float(np.linalg.norm(end - start))
        if distance == 0:
            return True
        origin, direction = (uniform(v.tolist(), Vec3) for v in (start, (end - start) / distance))
        stage, reach = self._stage, uniform(distance)
        return replayed(lambda: dr.max(stage.transmittance(origin, direction, reach, Ray.CAMERA, Bool(True))))[0] > 0
