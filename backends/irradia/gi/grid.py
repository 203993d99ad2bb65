"""Names the patch and the part that a surface point lies in, and stores the patches' radiance.

A patch is one side of one object's material within one cell; a part is that side of the object
within a block of cells. Cells are even around what the camera sees and grow with distance from it.
Objects of only a few cells count as one object.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import torch

from ..scene.data import Array, Ray
from . import sampler
from .arrays import DEVICE, Bool, Float, Int32, UInt32, Vec3, around, dr, mi, uniform
from .geometry import Point
from .lens import Lens
from .paths import leave
from .rays import FAR
from .replay import replayed
from .stage import MATTE, Stage

CELLS_PER_RADIUS = 12.0
PART_SHIFT = 2  # a part is 2 ** PART_SHIFT cells wide
LAYERS = 4  # in a cell, along the normal
SMALL_OBJECT_CELLS = 4.0
SLOTS = 2**20
_PROBES = 2048


def _focus(stage: Stage, lens: Lens) -> tuple[Array, float]:
    """The middle of what a camera sees, and the radius in metres that holds half of it."""

    def look() -> tuple[Vec3, Bool]:
        path = lens.path(sampler.point(dr.arange(UInt32, 1024), UInt32(0)))
        hit = stage.trace(path.origin, path.direction, path.reach, path.kind, Bool(True), coherent=True)
        return path.origin + path.direction * hit.distance, hit.found

    positions, found = replayed(look)
    seen = positions.numpy().T[found.numpy()]
    if len(seen) < 2:
        return np.zeros(3), 1.0
    centre = np.median(seen, axis=0)
    return centre, max(float(np.median(np.linalg.norm(seen - centre, axis=1))), 1e-4)


class Grid:
    def __init__(self, stage: Stage, lens: Lens) -> None:
        self._stage = stage
        self.centre, self.radius_m = _focus(stage, lens)
        self._centre, self._radius = uniform(self.centre.tolist(), Vec3), uniform(self.radius_m)
        self.store(torch.zeros(0, dtype=torch.int32, device=DEVICE), torch.zeros(0, 3, device=DEVICE))

    def suits(self, lens: Lens) -> bool:
        """Whether the cells are about the size that this camera would choose."""
        centre, radius = _focus(self._stage, lens)
        return bool(0.5 < radius / self.radius_m < 2 and np.linalg.norm(centre - self.centre) < 2 * self.radius_m)

    def gaps(self, lens: Lens) -> float:
        """The share of a camera's rays that, after a diffuse bounce, reach a patch that has not been measured."""
        return float(replayed(partial(self._misses, lens)).torch().mean())

    def _misses(self, lens: Lens) -> Float:
        stage, lane = self._stage, dr.arange(UInt32, _PROBES)
        path = lens.path(sampler.point(lane, UInt32(0)))
        first = stage.trace(path.origin, path.direction, path.reach, path.kind, path.alive, coherent=False)
        point, u = stage.geometry.locate(first, path.direction), sampler.point(lane, UInt32(1))
        direction = around(point.normal, 1 - dr.sqrt(u.x), u.y)
        hit = stage.trace(leave(point, direction), direction, Float(FAR), UInt32(int(Ray.DIFFUSE)), first.found, False)
        point = stage.geometry.locate(hit, direction)
        lands = first.found & hit.found & stage.has(point, MATTE)
        return Float(lands & ~self.read(self.locate(point)[0], lands)[1])

    def relative(self, position: Vec3) -> Vec3:
        """From the centre, in radii."""
        return (position - self._centre) / self._radius

    def locate(self, point: Point) -> tuple[UInt32, UInt32, Float, Vec3]:
        """The patch's key (never 0), the part's key, the cell's size, and the place in the part from 0 to 1.

        The place's third axis is the one nearest the normal.
        """
        offset = self.relative(point.position)
        level = dr.floor(0.5 * dr.log2(dr.maximum(dr.squared_norm(offset), 1)))
        cell = self._radius * dr.exp2(level) / CELLS_PER_RADIUS
        # The centre often lies on a wall or floor, which must not straddle two cells.
        place = offset * (self._radius / cell) + 0.37
        steep = abs(point.normal)
        is_x, is_y = steep.x >= dr.maximum(steep.y, steep.z) * 1.01, steep.y >= steep.z * 1.02
        axis = dr.select(is_x, UInt32(0), dr.select(is_y, UInt32(1), 2))

        def turned(vector: Vec3) -> Vec3:
            return dr.select(is_x, vector.yzx, dr.select(is_y, vector.zxy, vector))

        side = 4 * axis + dr.select(turned(point.normal).z < 0, UInt32(2), 0) + dr.select(point.backfacing, 1, 0)
        owner = dr.select(point.object_size > SMALL_OBJECT_CELLS * cell, point.hit.instance + 1, 0)
        patch = part = sampler.mix(owner * 1024 + UInt32(level) * 16 + side)
        for coordinate in place:
            index = Int32(dr.floor(coordinate))
            patch, part = sampler.mix(patch + UInt32(index)), sampler.mix(part + UInt32(index >> PART_SHIFT))
        # Thin layers keep the inside of a lamp's shade apart from its far outside.
        layer = UInt32(Int32(dr.floor(turned(place).z * LAYERS)))
        patch = sampler.mix(sampler.mix(patch + layer) + self._stage.material(point))
        within = turned(place) * 0.5**PART_SHIFT
        return dr.maximum(patch, 1), part, cell, within - dr.floor(within)

    def store(self, keys: torch.Tensor, radiance: torch.Tensor) -> None:
        """`keys` [P] int32, each in a slot of its own; `radiance` [P, 3]."""
        table = torch.zeros(SLOTS if len(keys) else 2, 4, dtype=torch.int32, device=DEVICE)
        table[keys & (SLOTS - 1)] = torch.cat([radiance.contiguous().view(torch.int32), keys[:, None]], dim=1)
        self._table, self._mask = Int32(table.reshape(-1)), uniform(len(table) - 1, UInt32)

    def read(self, key: UInt32, active: Bool) -> tuple[Vec3, Bool]:
        """The radiance that leaves a patch, and whether it has been measured."""
        *bits, stored = dr.gather(mi.Vector4i, self._table, key & self._mask, active)
        known = active & (dr.reinterpret_array(UInt32, stored) == key)
        return dr.select(known, Vec3(*(dr.reinterpret_array(Float, channel) for channel in bits)), 0), known
