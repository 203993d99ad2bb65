"""The built-in geometry of one moment: a field that is positive inside the person. Lengths are in their own metres.

Four silhouettes alone leave a body square, and add limbs where there are none. So an average body is laid around the
joints, drawn to the silhouettes' rims, and then to where neighbouring cameras agree in colour.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from ...gi.arrays import DEVICE, Float, Table, UInt32, Vec3, dr, uniform
from ...scene.data import Array
from ..photos import fitted
from . import skeleton
from .filters import grown, insets
from .grids import Eye, Field, Planes, scattered, smoothed
from .matte import Cut
from .sweep import Anchors, Sweep
from .tracing import trace

_REACH_M = 0.24  # of the body beyond its joints
_SIDE = 512  # of a silhouette
_SHRINKAGE_M = 0.002  # that smoothing causes


@dataclass
class Shape:
    field: Field
    sureness: Field  # from 0 to 1: whether rims or colours have placed the surface near there


class Silhouette:
    def __init__(self, cut: Cut) -> None:
        size = fitted(cut.pinhole.size, _SIDE)
        self.pinhole = cut.pinhole.resized(size)
        self.angles = cv2.resize(insets(cut.mask), size) / np.float32(
            cut.pinhole.focal[0]
        )  # to the outline, positive inside
        self._planes, self._eye, self.whole = Planes(self.angles), Eye(self.pinhole), Eye(cut.whole)

    def inset(self, point: Vec3) -> Float:
        pixel, depth = self._eye.project(point)
        beyond = dr.norm(pixel - dr.clip(pixel, 0, self._planes.size)) / self._eye.focal.x
        return (self._planes.at(pixel)[0] - beyond) * depth

    def samples(self) -> tuple[Tensor, Tensor, Tensor]:
        """Pixels [N, 2] all along its rim and here and there inside it, their angles, and which are the rim's."""
        mask = self.angles > 0
        is_rim, is_inner = mask & ~grown(mask, -1), np.zeros_like(mask)
        is_inner[::3, ::3] = mask[::3, ::3]
        rows, columns = np.nonzero(is_rim | is_inner)
        parts = (
            np.column_stack([columns, rows]).astype(np.float32) + 0.5,
            self.angles[rows, columns],
            is_rim[rows, columns],
        )
        pixels, angles, is_on_rim = (torch.from_numpy(each).to(DEVICE) for each in parts)
        return pixels, angles, is_on_rim


def _hull(grid: Field, silhouettes: Sequence[Silhouette], spared: int) -> Field:
    """What lies inside all silhouettes, but for so many. A camera has no say outside of its picture."""

    def inset(point: Vec3, _: Float) -> Float:
        least, second, count = Float(1), Float(1), Float(0)
        for each in silhouettes:
            value = dr.select(shows := each.whole.shows(point), each.inset(point), 1)
            least, second = dr.minimum(least, value), dr.minimum(second, dr.maximum(least, value))
            count += Float(shows)
        return dr.select(count > 1 + spared, second if spared else least, dr.minimum(least, -0.01))

    return grid.mapped(inset)


def _seated(balls: Array, hull: Field) -> Tensor:
    """[N, 4]: each ball where the hull has room for it, and no larger than that room."""
    rows, axis = hull.values.new_tensor(balls), torch.linspace(-1.5, 1.5, 9, device=DEVICE)
    moves = torch.cartesian_prod(axis, axis, axis)
    places = rows[:, None, :3] + moves * rows[:, 4, None, None]
    room = hull.at(places.flatten(0, 1)).view(len(rows), -1)
    room = room.minimum(1.3 * rows[:, 3, None])
    weights = ((room - 0.25 * rows[:, 4, None] * moves.square().sum(1)) / 0.003).softmax(1)
    return (torch.cat([places, room.maximum(0.5 * rows[:, 3, None])[..., None]], 2) * weights[..., None]).sum(1)


def union(grid: Field, balls: Tensor) -> Field:
    """Of [N, 4]: centres and radii."""
    table, count = Table(balls), uniform(len(balls), UInt32)

    def inset(point: Vec3, _: Float) -> Float:
        def add(index: UInt32, most: Float) -> tuple[UInt32, Float]:
            *centre, radius = table.row(index)
            return index + 1, dr.maximum(most, radius - dr.norm(point - Vec3(centre)))

        state = dr.zeros(UInt32, dr.width(point)), Float(-9)
        return dr.while_loop(state, lambda index, _: index < count, add, mode="symbolic")[1]

    return grid.mapped(inset)


class Body:
    def __init__(self, cuts: Sequence[Cut], joints: Array, step: float) -> None:
        self._cuts, self._silhouettes = cuts, [Silhouette(each) for each in cuts]
        self._samples = [each.samples() for each in self._silhouettes]
        box = np.array([joints.min(0) - _REACH_M, joints.max(0) + _REACH_M])
        self._hull, coarse = _hull(Field.around(box, step), self._silhouettes, 0), Field.around(box, 2 * step)
        average = union(coarse, _seated(skeleton.balls(joints), self._hull))
        inside, lenient = average.reader(), _hull(coarse, self._silhouettes, 1).reader()
        self._shape = self._hull.mapped(lambda point, _: inside(point))
        # A limb that one mask has lost keeps its core.
        self._hull = self._hull.mapped(lambda at, own: dr.maximum(own, dr.minimum(lenient(at), inside(at) - 0.012)))

    def _with(self, values: Tensor) -> Field:
        return Field(values, self._hull.first, self._hull.step)

    @property
    def field(self) -> Field:
        return self._with(self._shape.values.minimum(self._hull.values))

    def _rims(self) -> Anchors:
        """The body must touch the ray through each pixel of a rim, and meet those inside it."""
        allowed, found = self._with((self._shape.values + 1.5 * self._hull.values.clamp(max=0)) / 2.5), []
        for silhouette, (pixels, angles, is_rim) in zip(self._silhouettes, self._samples, strict=True):
            peaks = trace(allowed, silhouette.pinhole, pixels, 0.025)
            there, room = (each.at(peaks.points) for each in (self._shape, self._hull))
            wanted = (angles * peaks.depths).minimum(room.clamp(min=0)).clamp(max=0.02)
            weights = torch.where(is_rim, 1.0, 4.0 * (there < 0)) * (room > -0.02)
            size = (peaks.depths / silhouette.pinhole.focal[0]) * 0.03  # a rim stands for a strip of this width
            found.append(Anchors(peaks.points, wanted, weights * size))
        return Anchors.joined(found)

    def _draw(self, anchors: Anchors, step: float) -> None:
        errors = anchors.values - self._shape.at(anchors.points)
        change = scattered(anchors.points, errors, anchors.areas, self._hull.box, step, 0.004 * step**2).reader()
        self._shape = self._shape.mapped(lambda point, value: value + change(point))

    def fit(self, reaches: Sequence[float]) -> Shape:
        """Colours are compared once for each of the `reaches`, so far in front of the surface and behind it."""
        for step in (0.04, 0.025):
            self._draw(self._rims(), step)
        sweep, matches = Sweep(self._cuts), list[Anchors]()
        for reach in reaches:
            matches = list(sweep.measure(self.field, self._hull, reach))
            anchors = Anchors.joined([self._rims(), *matches])
            for step in (0.03, 0.015):
                self._draw(anchors, step)
        self._shape = self._with(smoothed(self._shape.values[None], 1)[0] + _SHRINKAGE_M)
        for _ in range(2):
            self._draw(anchors := Anchors.joined([self._rims(), *matches]), self._hull.step)
        ones, step = torch.ones_like(anchors.areas), 0.015
        sureness = scattered(anchors.points, ones, anchors.areas, self._hull.box, step, 0.1 * step**2)
        return Shape(self.field, sureness)
