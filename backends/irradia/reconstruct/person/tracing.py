"""Follows rays through a field that is positive inside a body, and about the distance to its surface."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...gi.arrays import Float, UInt32, Vec3, dr, uniform, unit
from ...gi.fused import load, store
from ..pinhole import Pinhole
from .grids import Field


@dataclass
class Hits:
    points: Tensor  # [N, 3]: on the surface; or else where the ray comes nearest to it
    depths: Tensor  # [N]
    normals: Tensor  # [N, 3], outward
    values: Tensor  # [N]: the field's there, so 0 for a hit


def trace(field: Field, pinhole: Pinhole, pixels: Tensor, level: float = 0.0) -> Hits:
    """Through [N, 2], up to where the field first reaches the `level`. With an infinite one, to its peak."""
    new = pixels.new_tensor
    rays = pad((pixels - new(pinhole.centre)) / new(pinhole.focal), (0, 1), value=1) @ new(pinhole.rotation)
    walls = (new(field.box - pinhole.position)[:, None] / (rays + 1e-12)).sort(0).values
    start, end = walls[0].amax(1).clamp(min=field.step), walls[1].amin(1)
    rows = pad(torch.column_stack([rays, start, end]), (0, 3, 0, 2))
    at, eye, step, goal = field.reader(), uniform(pinhole.position.tolist(), Vec3), uniform(field.step), uniform(level)
    *direction, start, end = load(rows, dr.arange(UInt32, len(rows)))[:5]
    ray = Vec3(direction)
    pace = dr.rcp(dr.norm(ray) + 1e-9)

    def advance(depth: Float, best: Float, most: Float, last: Float, before: Float) -> tuple[Float, ...]:
        value = at(eye + ray * depth)
        crossing = dr.lerp(last, depth, dr.clip((goal - before) / (value - before + 1e-12), 0, 1))
        best = dr.select(value >= goal, crossing, dr.select(value > most, depth, best))
        stride = dr.clip(-0.6 * value - step, 0.5 * step, 6 * step)
        return depth + stride * pace, best, dr.maximum(most, value), depth, value

    state = Float(start), Float(start), Float(-1e9), Float(start), Float(-1e9)
    _, depth, most, _, _ = dr.while_loop(
        state, lambda depth, _, most, *rest: (depth < end) & (most < goal), advance, mode="symbolic"
    )
    point = eye + ray * depth
    slope = Vec3(*(at(point - step * Vec3(*axis)) - at(point + step * Vec3(*axis)) for axis in torch.eye(3).tolist()))
    found = store([[*point, depth, *unit(slope), dr.minimum(most, goal)]], rows.shape[:1])[0][:-2]
    return Hits(found[:, :3], found[:, 3], found[:, 4:7], found[:, 7])
