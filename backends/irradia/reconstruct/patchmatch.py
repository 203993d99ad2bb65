"""One round of PatchMatch stereo (Bleyer et al. 2011) over slanted planes, as a Dr.Jit kernel.

A pixel's plane is its nearness (1 / depth) and that nearness's slopes per pixel, which are constant on a plane.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..gi.arrays import Float, Int32, Table, UInt32, Vec2, Vec3, dr, mi, read_row, transform, uniform
from ..gi.fused import Row, store
from .pinhole import Pinhole

_WINDOW = [(x, y) for x, y in product(range(-3, 4), repeat=2) if (x + y) % 2 == 0 and abs(x) + abs(y) < 6]
_NOISE = 0.8  # the variance, in grey levels, that a blank wall has
_LIKENESS = 50.0  # grey levels from the window's centre, at which a sample's weight is 1 / e
_UNSEEN = 0.8  # the cost of a source that does not show the window; none costs more
_BEST = (0.6, 0.25, 0.15)  # weights of the cheapest sources. The others may be occluded
_STRIDES = (1, 3, 7, 15)  # along a direction, the cheapest of these neighbours offers its plane


@dataclass
class Source:
    pinhole: Pinhole
    grey: Tensor  # [H, W], from 0 to 255
    nearness: Tensor | None  # [H, W], from an earlier level


def _quads(grey: Tensor) -> Tensor:
    """Each pixel with those to its right and below it in one word, so that a bilinear sample is one gather."""
    whole = pad(grey.round()[None], (0, 1, 0, 1), "replicate")[0].int()
    return (whole[:-1, :-1] | whole[:-1, 1:] << 8 | whole[1:, :-1] << 16 | whole[1:, 1:] << 24).flatten()


class Matcher:
    """A reference picture and its sources. `disparity` is how many pixels a unit of nearness typically shifts by."""

    def __init__(self, pinhole: Pinhole, grey: Tensor, sources: Sequence[Source], disparity: float) -> None:
        self._shape, self._grey = grey.shape, Float(grey.flatten())
        self._width, self._height = (uniform(side, Int32) for side in pinhole.size)
        self._focal, self._disparity = uniform(float(pinhole.focal[0])), uniform(disparity)
        self._count, self._quads = uniform(len(sources), UInt32), Int32(torch.cat([_quads(s.grey) for s in sources]))
        known = [torch.zeros_like(each.grey) if each.nearness is None else each.nearness for each in sources]
        self._known = Float(torch.cat([each.flatten() for each in known]))
        starts, rows = np.cumsum([0, *(each.grey.numel() for each in sources)]), []
        for source, start in zip(sources, starts, strict=False):
            matrix = pinhole.transfer(source.pinhole)
            rows.append([*matrix[:, :3].ravel(), *matrix[:, 3], *source.pinhole.size, start])
        self._sources = Table(np.array(rows))

    def _index(self, x: Int32, y: Int32) -> UInt32:
        return UInt32(dr.clip(y, 0, self._height - 1) * self._width + dr.clip(x, 0, self._width - 1))

    def _template(self, x: Int32, y: Int32) -> tuple[Row, Row]:
        """The window's weights; and its values, weighted and scaled so that a sum with them is a covariance."""
        values = [dr.gather(Float, self._grey, self._index(x + dx, y + dy)) for dx, dy in _WINDOW]
        centre = values[_WINDOW.index((0, 0))]
        weights = [dr.exp(abs(value - centre) * (-1 / _LIKENESS)) for value in values]
        total = dr.rcp(sum(weights))
        weights = [weight * total for weight in weights]
        mean = sum(weight * value for weight, value in zip(weights, values, strict=True))
        offsets = [weight * (value - mean) for weight, value in zip(weights, values, strict=True)]
        scale = dr.rsqrt(sum(offset * (value - mean) for offset, value in zip(offsets, values, strict=True)) + _NOISE)
        return weights, [offset * scale for offset in offsets]

    def _cost(self, pixel: Vec3, plane: Vec3, template: tuple[Row, Row]) -> Float:
        def add(source: UInt32, best: Row) -> tuple[UInt32, Row]:
            row = self._sources.row(source)
            shift, (width, height, start) = Vec3(row[9:12]), row[12:15]
            point = transform(row, pixel) + shift * plane.x
            scale = dr.rcp(point.z)
            place = point.xy * scale
            across, down = (Vec3(row[axis:9:3]) + shift * plane[axis + 1] for axis in (0, 1))
            across, down = ((each.xy - place * each.z) * scale for each in (across, down))
            area = across.x * down.y - across.y * down.x
            is_seen = (point.z > 0) & (area > 0.08) & (area < 12) & dr.all((place > 0) & (place < Vec2(width, height)))
            mean = square = covariance = Float(0)
            last, first = Vec2(width, height) - 1, place - 0.5
            for (dx, dy), weight, offset in zip(_WINDOW, *template, strict=True):
                at = dr.clip(first + across * dx + down * dy, 0, last) & is_seen
                corner = dr.floor(at)
                quad, part = (
                    dr.gather(Int32, self._quads, UInt32(Int32(dr.fma(corner.y, width, corner.x + start)))),
                    at - corner,
                )
                a, b, c, d = (Float(quad >> bits & 255) for bits in (0, 8, 16, 24))
                upper, lower = dr.fma(b - a, part.x, a), dr.fma(d - c, part.x, c)
                value = dr.fma(lower - upper, part.y, upper)
                weighted = weight * value
                mean, square, covariance = (
                    mean + weighted,
                    dr.fma(weighted, value, square),
                    dr.fma(offset, value, covariance),
                )
            cost = 1 - covariance * dr.rsqrt(abs(square - mean * mean) + _NOISE)
            known = dr.gather(Float, self._known, UInt32(dr.fma(dr.floor(place.y), width, place.x + start)), is_seen)
            cost += dr.minimum(abs(known - plane.x * scale) * dr.norm(shift.xy - place * shift.z), 4) * 0.03 & (
                known > 0
            )
            cost, after = dr.select(is_seen, dr.minimum(cost, _UNSEEN), _UNSEEN), []
            for each in best:
                after.append(dr.minimum(each, cost))
                cost = dr.maximum(each, cost)
            return source + 1, after

        state = dr.zeros(UInt32, dr.width(pixel)), [Float(_UNSEEN) for _ in _BEST]
        best = dr.while_loop(state, lambda source, _: source < self._count, add, mode="symbolic")[1]
        return sum(weight * each for weight, each in zip(_BEST, best, strict=True))

    def improve(self, planes: Tensor, prior: Tensor, moves: Sequence[Sequence[float]], seed: int) -> Tensor:
        """`planes` [H, W, 4] end in their costs, and the `prior` planes break ties.

        A move is (x, y, shift, tilt): take the plane of a neighbour in that direction, or else the best so far, and
        jog it by up to `shift` pixels of disparity and a `tilt` in tangents. A negative shift takes the prior.
        """
        data, lane = Float(planes.flatten()), dr.arange(UInt32, self._shape.numel())
        x, y = Int32(lane) % self._width, Int32(lane) // self._width
        pixel, template = Vec3(Float(x) + 0.5, Float(y) + 0.5, 1), self._template(x, y)
        expected, table = Vec3(read_row(Float(prior.flatten()), 4, lane)[:3]), Table(np.array(moves))
        count, salt = uniform(len(moves), UInt32), uniform(seed * 256, UInt32)

        def attempt(move: UInt32, best: Vec3, least: Float) -> tuple[UInt32, Vec3, Float]:
            dx, dy, shift, tilt = table.row(move)
            cheapest, stride = Float(dr.inf), Float(0)
            for each in _STRIDES:
                cost = dr.gather(Float, data, 4 * self._index(x + Int32(dx) * each, y + Int32(dy) * each) + 3)
                cheapest, stride = dr.minimum(cost, cheapest), dr.select(cost < cheapest, each, stride)
            from_x, from_y = (
                dr.clip(x + Int32(dx * stride), 0, self._width - 1),
                dr.clip(y + Int32(dy * stride), 0, self._height - 1),
            )
            plane = Vec3(read_row(data, 4, self._index(from_x, from_y))[:3])
            plane.x += plane.y * Float(x - from_x) + plane.z * Float(y - from_y)
            plane = dr.select(shift < 0, expected, dr.select((dx != 0) | (dy != 0), plane, best))
            bits = UInt32(mi.sample_tea_32(lane, salt + move)[0])
            jog = Vec3(*(Float(bits >> 10 * axis & 1023) * (2 / 1023) - 1 for axis in range(3)))
            slope = tilt * plane.x / self._focal
            plane += jog * Vec3(dr.maximum(shift, 0) / self._disparity, slope, slope)
            plane.x = dr.maximum(plane.x, 0)
            cost = self._cost(pixel, plane, template) + 0.004 * dr.minimum(
                abs(plane.x - expected.x) * self._disparity, 8
            )
            return move + 1, dr.select(cost < least, plane, best), dr.minimum(cost, least)

        own = read_row(data, 4, lane)
        state = dr.zeros(UInt32, self._shape.numel()), Vec3(own[:3]), own[3]
        _, best, least = dr.while_loop(state, lambda move, *_: move < count, attempt, mode="symbolic")
        return store([[*best, least]], self._shape)[0]
