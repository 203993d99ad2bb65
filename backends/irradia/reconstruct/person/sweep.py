"""Stereo between neighbouring cameras, which stand a right angle apart.

At that angle only a window that lies in the surface looks alike to both. So the surface as it is known so far is moved
to and fro as a whole, as seen from between the two, and each part of it stays where their colours agree.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ...gi.arrays import DEVICE, Float, UInt32, Vec3, dr, grey, uniform
from ...gi.fused import load, store
from ...scene.data import Array
from ..pinhole import Pinhole
from ..views import pixel_grid
from .filters import grown, shrunk
from .grids import Eye, Field, Planes
from .matte import Cut
from .tracing import trace

_CELL_M, _TAPS, _LAYERS = 0.011, 3, 21
_MOST_DEGREES = 125
_NOISE = 0.007**2  # the variance of plain cloth


@dataclass
class Anchors:
    """Places at which a field is to have a value."""

    points: Tensor  # [N, 3]
    values: Tensor  # [N]
    areas: Tensor  # [N]: of the surface that each stands for, times how sure it is

    @staticmethod
    def joined(parts: Sequence[Anchors]) -> Anchors:
        return Anchors(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


def neighbours(ways: Array) -> list[tuple[int, int]]:
    """Of the unit directions [V, 3] to the cameras, the pairs that have no third between them."""
    near = ways @ ways.T
    return [
        (one, other)
        for one, other in combinations(range(len(ways)), 2)
        if near[one, other] > np.cos(np.radians(_MOST_DEGREES))
        and np.minimum(near[one], near[other]).max() <= near[one, other] + 0.02
    ]


def facing(way: Array, box: Array, cell: float, distance: float) -> Pinhole:
    """A view of the box from this direction, with pixels of about that size."""
    right = np.cross(way, np.eye(3)[abs(way).argmin()])
    rotation = np.array([right := right / np.linalg.norm(right), np.cross(right, way), -way])
    eye = np.round(box.mean(0) * 2) / 2 + distance * way  # it stays while the person does
    corners = (np.array(list(product(*box.T))) - eye) @ rotation.T
    pixels = corners[:, :2] / corners[:, 2:] * distance / cell
    low, (width, height) = np.floor(pixels.min(0)), np.ceil(np.ptp(pixels, axis=0)).astype(int).tolist()
    return Pinhole(np.column_stack([rotation, -rotation @ eye]), np.full(2, distance / cell), -low, (width, height))


def _windows(planes: Tensor, radius: int) -> Tensor:
    """[K, C, H, W]: means over a square."""
    side = 2 * radius + 1
    rows = avg_pool2d(planes, (1, side), 1, (0, radius))
    return avg_pool2d(rows, (side, 1), 1, (radius, 0))


class Sweep:
    def __init__(self, cuts: Sequence[Cut]) -> None:
        self._cuts, self._pictures = cuts, dict[int, tuple[Eye, Planes]]()

    def _picture(self, index: int, distance: float) -> tuple[Eye, Planes]:
        """Colour, at the size of a tap and with the mean of the person's taken out; and the mask."""
        if index not in self._pictures:
            cut = self._cuts[index]
            factor = min(distance / cut.pinhole.focal[0] / (0.8 * _CELL_M / _TAPS), 1)
            size = round(cut.pinhole.size[0] * factor), round(cut.pinhole.size[1] * factor)
            pixels = shrunk(np.dstack([cut.picture, np.uint8(255) * grown(cut.mask, -1)]), size) * np.float32(1 / 255)
            self._pictures[index] = Eye(cut.pinhole.resized(size)), Planes(cv2.GaussianBlur(pixels, (0, 0), 0.6))
        return self._pictures[index]

    def _moments(
        self, rows: Tensor, pair: list[tuple[Eye, Planes]], view: Pinhole, hull: Field, reach: float
    ) -> Tensor:
        """[N, layers, 12], from each cell's point and its three steps."""
        lane, room = dr.arange(UInt32, len(rows) * _LAYERS), hull.reader()
        row, shift = load(rows, lane // _LAYERS), (Float(lane % _LAYERS) * (2 / (_LAYERS - 1)) - 1) * uniform(reach)
        point, sums = Vec3(row[:3]) + shift * Vec3(row[3:6]), [Float(0)] * 11
        for x, y in product(((np.arange(_TAPS) + 0.5) / _TAPS - 0.5).tolist(), repeat=2):
            place = point + x * Vec3(row[6:9]) + y * Vec3(row[9:12])
            one, other = (planes.at(eye.project(place)[0]) for eye, planes in pair)
            weight, a, b = one[3] * other[3], Vec3(one[:3]), Vec3(other[:3])
            terms = [1, *a, *b, grey(a * a + b * b), grey(a * b), grey(abs(a - b))]
            sums = [dr.fma(weight * _TAPS**-2, term, total) for term, total in zip(terms, sums, strict=False)]
        return store([[*sums, room(point)]], torch.Size([len(rows), _LAYERS]))[0]

    def _pair(self, pair: tuple[int, int], way: Array, field: Field, hull: Field, reach: float) -> Anchors | None:
        eyes = [self._cuts[index].whole.position for index in pair]
        distances = [float(np.linalg.norm(eye - field.box.mean(0))) for eye in eyes]
        view = facing(way, field.box, _CELL_M, 6.0)
        hits = trace(field, view, pixel_grid(view.size).flatten(1).T)
        new, is_fit = hits.points.new_tensor, hits.values >= 0
        for index, eye in zip(pair, eyes, strict=True):
            pinhole, chosen = self._cuts[index].pinhole, is_fit.nonzero()[:, 0]
            local = (hits.points[chosen] - new(eye)) @ new(pinhole.rotation.T)
            first = trace(field, pinhole, local[:, :2] / local[:, 2:] * new(pinhole.focal) + new(pinhole.centre))
            slant = (hits.normals[chosen] * (new(eye) - hits.points[chosen])).sum(1) / local.norm(dim=1)
            is_fit[chosen] = (first.depths > local[:, 2] - 0.05) & (slant > 0.08)
        if is_fit.sum() < 20:
            return None
        points, normals = hits.points[is_fit], hits.normals[is_fit]
        rays = (points - new(view.position)) / hits.depths[is_fit, None]
        slant = -(normals * rays).sum(1, keepdim=True).clamp(max=-0.3)
        steps = [
            _CELL_M * (axis + rays * (normals * axis).sum(1, keepdim=True) / slant) for axis in new(view.rotation[:2])
        ]
        pictures = [self._picture(*each) for each in zip(pair, distances, strict=True)]
        moments = self._moments(torch.cat([points, rays, *steps], 1), pictures, view, hull, reach)

        cells = is_fit.view(view.size[::-1]).nonzero()
        cells = (cells - cells.amin(0)).T

        def spread(values: Tensor, radius: int) -> Tensor:
            planes = values.new_zeros(1, *(cells.amax(1) + 1).tolist(), values[0].numel())
            planes[0, *cells] = values.flatten(1)
            return _windows(planes.permute(0, 3, 1, 2), radius)[0].permute(1, 2, 0)[*cells].view_as(values)

        sums = spread(moments[..., :10], 1)
        means = sums[..., 1:] / (sums[..., :1] + 1e-4)
        a, b, (squares, products, gap) = means[..., :3], means[..., 3:6], means[..., 6:].unbind(2)
        variance = (squares - (a * a + b * b).mean(2)).clamp(min=0)
        likeness = 2 * (products - (a * b).mean(2)) / (variance + 2 * _NOISE)
        cost = 0.5 * (1 - likeness).clamp(0, 1.1) + 2.5 * gap.clamp(max=0.15)
        cost = torch.lerp(cost, torch.full_like(cost, 0.8), (1 - 2 * moments[..., 0]).clamp(0, 1))
        ones = torch.ones_like(cost[:, :1])
        cost = (spread(cost, 1) / spread(ones, 1) + spread(cost, 4) / spread(ones, 4)) / 2
        shifts = torch.linspace(-reach, reach, _LAYERS, device=DEVICE)
        cost = cost + 0.04 * (shifts / 0.04) ** 2 - 15 * (moments[..., 11] + 0.004).clamp(max=0)
        chances = (cost / -0.02).softmax(1)
        shift = chances @ shifts
        doubt = (chances * (shifts - shift[:, None]) ** 2).sum(1)
        sureness = (1 / (1 + doubt / 0.006**2) ** 2) * ((0.75 - cost.amin(1)) / 0.3).clamp(0, 1)
        return Anchors(points + shift[:, None] * rays, torch.zeros_like(shift), sureness * _CELL_M**2)

    def measure(self, field: Field, hull: Field, reach: float) -> Iterator[Anchors]:
        """Points on the surface, no further than `reach` from the field's."""
        ways = np.array([cut.whole.position for cut in self._cuts]) - np.round(field.box.mean(0) * 2) / 2
        ways /= np.linalg.norm(ways, axis=1, keepdims=True)
        for pair in neighbours(ways):
            way = ways[list(pair)].sum(0)
            yield from filter(None, [self._pair(pair, way / np.linalg.norm(way), field, hull, reach)])
