"""Aims diffuse rays at the few places that most indirect light comes from: windows and pools of light.

A beacon is a sphere. Incoming light is modelled as 1, plus a beacon's brightness in the directions
that cross it. The fit only steers rays, so a poor one costs noise and never bias.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

from .arrays import DEVICE, Float, Table, UInt32, Vec2, Vec3, around, dr, uniform

MOST = 10
_MOST_RAYS = 0.75  # the share of diffuse rays that beacons may take
_RAYS, _CANDIDATES = 1536, 384


class Beacons:
    def __init__(self, rows: Tensor | None = None) -> None:
        """`rows` is [K, 5]: centre, radius, brightness."""
        self.rows = torch.zeros(0, 5, device=DEVICE) if rows is None else rows
        # Of one size, or `replayed` would trace anew whenever it matched another table's.
        self._table, self._count = (
            Table(pad(self.rows, (0, 0, 0, MOST - len(self.rows)))),
            uniform(len(self.rows), UInt32),
        )

    def _cone(self, index: UInt32, position: Vec3, normal: Vec3) -> tuple[Vec3, Float, Float]:
        """A beacon's axis, 1 - cos(half angle), and the light expected from it for each unit of that."""
        *centre, radius, brightness = self._table.row(index)[:5]
        offset = Vec3(centre) - position
        inverse = dr.rsqrt(dr.squared_norm(offset) + 1e-20)
        square = dr.square(sine := dr.minimum(radius * inverse, 1))
        opening = square * (0.5 + square * (0.125 + 0.375 * square * square))  # near enough, with no root or division
        facing = dr.clip(dr.dot(offset, normal) * inverse + 0.3 * sine, 0, 1)
        return offset * inverse, opening, 2 * brightness * facing

    def sample(self, position: Vec3, normal: Vec3, u: Vec2) -> Vec3:
        """A direction towards a beacon, or else a cosine-weighted one."""

        def add(index: UInt32, total: Float) -> tuple[UInt32, Float]:
            _, opening, level = self._cone(index, position, normal)
            return index + 1, total + opening * level

        total = dr.while_loop((UInt32(0), Float(0)), lambda i, _: i < self._count, add, mode="symbolic")[1]
        share = _share(total)

        def search(index: UInt32, left: Float, *_: object) -> tuple[UInt32, Float, Vec3, Float, Float]:
            axis, opening, level = self._cone(index, position, normal)
            return index + 1, left - opening * level, axis, opening, opening * level

        state = UInt32(0), u.x / share * total, Vec3(0), Float(0), Float(1)
        _, left, axis, opening, light = dr.while_loop(
            state, lambda i, left, *_: (u.x < share) & (i < self._count) & (left >= 0), search, mode="symbolic"
        )
        drop = dr.clip(-left / dr.maximum(light, 1e-20), 0, 0.9999) * opening
        free = 1 - dr.safe_sqrt((1 - u.x) / (1 - share))
        return around(dr.select(u.x < share, axis, normal), dr.select(u.x < share, drop, free), u.y)

    def pdf(self, position: Vec3, normal: Vec3, direction: Vec3) -> Float:
        def add(index: UInt32, total: Float, density: Float) -> tuple[UInt32, Float, Float]:
            axis, opening, level = self._cone(index, position, normal)
            inside = dr.squared_norm(direction - axis) <= 2 * opening
            return index + 1, total + opening * level, density + dr.select(inside, level * dr.inv_two_pi, 0)

        state = UInt32(0), Float(0), Float(0)
        _, total, density = dr.while_loop(state, lambda i, *_: i < self._count, add, mode="symbolic")
        free = dr.maximum(dr.dot(direction, normal), 0) * dr.inv_pi
        return dr.lerp(free, density / dr.maximum(total, 1e-20), _share(total))


def _share(total: Float) -> Float:
    return dr.minimum(total / (1 + total), _MOST_RAYS)


def fit(origin: Tensor, normal: Tensor, direction: Tensor, length: Tensor, surprise: Tensor, scale_m: float) -> Beacons:
    """Fits beacons to R rays by maximum likelihood. Each tensor is [R, 3] or [R].

    `surprise` is the light that a ray found, over what is usual where it started.
    """
    random = torch.Generator(DEVICE).manual_seed(0)

    def rand(count: int) -> Tensor:
        return torch.rand(count, generator=random, device=DEVICE)

    def draw(weights: Tensor, count: int) -> Tensor:
        total = weights.double().cumsum(0)
        places = (torch.arange(count, device=DEVICE) + rand(count)) * (total[-1] / count)
        return torch.searchsorted(total, places).clamp(max=len(weights) - 1)

    if not len(surprise) or surprise.max() < 4:
        return Beacons()
    # Candidates lie at the end of a bright ray or, in case it left by a window, somewhere along it.
    seeds = draw(surprise**2, _CANDIDATES)
    along = (length[seeds] > 4 * scale_m) | (rand(_CANDIDATES) < 0.2)
    distance = torch.where(along, length[seeds].clamp(max=3 * scale_m) * rand(_CANDIDATES), length[seeds])
    centre = origin[seeds] + direction[seeds] * distance[:, None]
    radius = scale_m * 0.6 * 2 ** (-torch.where(along, 2, 4) * rand(_CANDIDATES))

    rays = draw(surprise**1.25, _RAYS)
    # Relative to the rays' middle, as the products below would lose precision far from the origin.
    middle = origin[rays].median(dim=0).values
    start, place = origin[rays] - middle, centre - middle
    inverse = 1 / (torch.cdist(start, place) + 1e-6 * scale_m)

    def cosine(vectors: Tensor) -> Tensor:
        return (vectors @ place.T - (vectors * start).sum(dim=1, keepdim=True)) * inverse

    sine = (radius * inverse).clamp(max=1)
    opening = sine * sine / (1 + (1 - sine * sine).sqrt())
    facing = (cosine(normal[rays]) + 0.3 * sine).clamp(0, 1)
    expected = 2 * opening * facing
    steepness = (direction[rays] * normal[rays]).sum(dim=1, keepdim=True).clamp(min=0.05)
    # A candidate is not credited with the ray that it came from.
    found = (1 - cosine(direction[rays]) <= opening) * (rays[:, None] != seeds) * facing / steepness

    brightness = torch.full((_CANDIDATES,), 0.1, device=DEVICE)
    kept = torch.arange(_CANDIDATES, device=DEVICE)
    for count in (96, 32, MOST, MOST):
        for _ in range(8):
            mixture, total = 1 + found @ brightness, 1 + expected @ brightness
            brightness = brightness * ((1 / mixture) @ found) / ((1 / total) @ expected + 0.5 / (1 + brightness))
        use = brightness * ((1 / total) @ expected) / _RAYS
        use, best = use.topk(count)
        kept, brightness, found, expected = kept[best], brightness[best], found[:, best], expected[:, best]
    return Beacons(torch.cat([centre[kept], radius[kept, None], brightness[:, None]], dim=1)[use > 0.01])
