"""One round of PatchMatch stereo (Bleyer et al. 2011) over slanted planes, as a Dr.Jit kernel.

A pixel's plane is its nearness (1 / depth) and that nearness's slopes per pixel, which are constant on a plane.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..gi.arrays import Float, Int32, Table, UInt32, Vec2, Vec3, dr, mi, read_row, transform, uniform
from ..gi.fused import Row, store
from .pinhole import Pinhole
from .witnesses import as_row

_WINDOW = [(x, y) for x, y in product(range(-3, 4), repeat=2) if (x + y) % 2 == 0 and abs(x) + abs(y) < 6]
_NOISE = 0.8  # the variance, in grey levels, that a blank wall has
_LIKENESS = 50.0  # grey levels from the window's centre, at which a sample's weight is 1 / e
_UNSEEN = 0.8  # the cost of a source that does not show the window; none costs more
_BEST = (0.6, 0.25, 0.15)  # weights of the cheapest sources. The others may be occluded
_STRIDES = (1, 3, 7, 15)  # along a direction, the cheapest of these neighbours offers its plane


class Move(NamedTuple):
    """Takes the plane of a neighbour in the direction (x, y), or else the best so far, and jogs it."""

    x: int = 0
    y: int = 0
    shift: float = 0  # pixels of disparity, at most. If negative, the move takes the prior
    tilt: float = 0  # in tangents, at most
    leap: float = 0  # the logarithm of a factor on the nearness, at most. It counts only with a normal
    # A normal that the plane is to have, as its product with a pixel's ray: a x + b y + c.
    a: float = 0
    b: float = 0
    c: float = 0


@dataclass
class Source:
    pinhole: Pinhole
    grey: Tensor  # [H, W], from 0 to 255
    nearness: Tensor | None  # [H, W], from an earlier level


def _quads(grey: Tensor) -> Tensor:
    """Each pixel with those to its right and below it in one word, so that a bilinear sample is one gather."""
    whole = pad(grey.round()[None], (0, 1, 0, 1), "replicate")[0].int()
    return (whole[:-1, :-1] | whole[:-1, 1:] << 8 | whole[1:, :-1] << 16 | whole[1:, 1:] << 24).flatten()


class Sources:
    """Photos to match against. Each is one picture, or a panorama's faces in the order of `Sphere.faces`."""

    def __init__(self, photos: Sequence[Sequence[Source]]) -> None:
        self.photos, self.pictures = photos, [each for own in photos for each in own]
        self.quads = Int32(torch.cat([_quads(each.grey) for each in self.pictures]))
        known = [torch.zeros_like(each.grey) if each.nearness is None else each.nearness for each in self.pictures]
        self.known = Float(torch.cat([each.flatten() for each in known]))


class Matcher:
    """A reference picture and its sources. `disparity` is how many pixels a unit of nearness typically shifts by."""

    def __init__(self, pinhole: Pinhole, grey: Tensor, sources: Sources, disparity: float) -> None:
        self._shape, self._grey = grey.shape, Float(grey.flatten())
        self._width, self._height = (uniform(side, Int32) for side in pinhole.size)
        self._focal, self._disparity = uniform(float(pinhole.focal[0])), uniform(disparity)
        self._count, self._quads, self._known = uniform(len(sources.photos), UInt32), sources.quads, sources.known
        starts, rows = np.cumsum([0, *(each.grey.numel() for each in sources.pictures)]), []
        for source, start in zip(sources.pictures, starts, strict=False):
            rows.append([*as_row(pinhole.transfer(source.pinhole)), *source.pinhole.size, start])
        self._sources, firsts = Table(np.array(rows)), np.cumsum([0, *map(len, sources.photos)])
        headings = [
            [*as_row(own[0].pinhole.camera_from_world @ pinhole.lifting), first, len(own)]
            for own, first in zip(sources.photos, firsts, strict=False)
        ]
        self._headings = Table(np.array(headings)) if len(rows) > len(headings) else None

    def _picture(self, source: UInt32, pixel: Vec3, nearness: Float) -> UInt32:
        """Of a panorama, the face that shows this point. So matches cross its seam and its pole."""
        if self._headings is None:
            return source
        row = self._headings.row(source)
        x, y, z = transform(row, pixel) + Vec3(row[9:12]) * nearness
        side = dr.select(abs(x) > abs(z), dr.select(x > 0, 1.0, 3.0), dr.select(z > 0, 0.0, 2.0))
        return UInt32(row[12] + dr.select((row[13] > 4) & (-y > dr.maximum(abs(x), abs(z))), 4.0, side))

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
            row = self._sources.row(self._picture(source, pixel, plane.x))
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

    def improve(self, planes: Tensor, prior: Tensor, moves: Sequence[Move], seed: int) -> Tensor:
        """`planes` [H, W, 4] end in their costs, and the `prior` planes break ties.

        The `Move`s are tried in turn.
        """
        data, lane = Float(planes.flatten()), dr.arange(UInt32, self._shape.numel())
        x, y = Int32(lane) % self._width, Int32(lane) // self._width
        pixel, template = Vec3(Float(x) + 0.5, Float(y) + 0.5, 1), self._template(x, y)
        expected, table = Vec3(read_row(Float(prior.flatten()), 4, lane)[:3]), Table(np.array(moves))
        count, salt = uniform(len(moves), UInt32), uniform(seed * 256, UInt32)

        def attempt(move: UInt32, best: Vec3, least: Float) -> tuple[UInt32, Vec3, Float]:
            dx, dy, shift, tilt, leap, *facing = table.row(move)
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
            nearness, slant = (
                (plane.x + (0.3 * expected.x & (leap > 1))) * dr.exp(leap * jog.x),
                dr.dot(Vec3(facing), pixel),
            )
            plane = dr.select(abs(slant) > 0.05, Vec3(1, facing[0] / slant, facing[1] / slant) * nearness, plane)
            cost = self._cost(pixel, plane, template) + 0.004 * dr.minimum(
                abs(plane.x - expected.x) * self._disparity, 8
            )
            return move + 1, dr.select(cost < least, plane, best), dr.minimum(cost, least)

        own = read_row(data, 4, lane)
        state = dr.zeros(UInt32, self._shape.numel()), Vec3(own[:3]), own[3]
        _, best, least = dr.while_loop(state, lambda move, *_: move < count, attempt, mode="symbolic")
        return store([[*best, least]], self._shape)[0]
