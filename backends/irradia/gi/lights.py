"""Light sampling, and the lamps that a ray passes through.

Lights fall into three groups: local emitters, suns, and the world. Each group that is present gets
one shadow ray, to the best of a few candidates (resampled importance sampling).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..scene.data import PROFILE_SHAPE, Array, Lamp, Limits, Ray
from .arrays import Bool, Float, Table, UInt32, Vec2, Vec3, around, dr, integers, luminance, mi, uniform, unit, when
from .bsdf import Bsdf
from .emitters import (
    BACK,
    CENTRE,
    CHANCE,
    COLUMNS,
    CONE,
    FRONT,
    MIN_RADIUS,
    NORMAL,
    PROFILE,
    SHAPE,
    SIZE,
    SOFTNESS,
    VISIBILITY,
    Shape,
    U,
    V,
    in_triangle,
    lamp_row,
)
from .geometry import Point
from .light_tree import LightTree
from .lottery import Lottery, deal
from .rays import FAR
from .world import World

CANDIDATES = 8
# Every bounced ray is tested against this many lamps, the largest. Shadow rays alone find the others.
HITTABLE = 32
_HITTABLE_FLAG = 64  # beside the flags of Ray in the VISIBILITY column
_LOTTERY, _TREE, _WORLD = range(3)  # how a group's lights are picked
_FEW_SOURCES = 48  # more are picked from a tree
_TREE_CANDIDATES, _TREE_CHANCE = 4, 0.125  # the chance stands for a near source's, in the weights between strategies
_RINGS = np.sin(np.linspace(0, np.pi, PROFILE_SHAPE[0]))


@dataclass
class LightSample:
    direction: Vec3
    distance: Float
    diffuse: Vec3  # reflected radiance, if nothing is in the way
    specular: Vec3
    casts_shadow: Bool


def heuristic(pdf: Float, other: Float) -> Float:
    """The power heuristic's weight for a sample drawn with `pdf`."""
    return dr.select(pdf > 0, dr.rcp(1 + dr.square(other / pdf)), 0)


def _has(row: list[Float], flag: int | UInt32) -> Bool:
    return (UInt32(row[VISIBILITY]) & flag) != 0


def _cone(row: list[Float], origin: Vec3) -> tuple[Vec3, Float, Float]:
    """The cone that a round emitter fills: its axis, 1 - cos(half angle), and the distance to its centre."""
    offset = Vec3(row[CENTRE]) - origin
    square, radius_square = dr.maximum(dr.squared_norm(offset), 1e-20), dr.square(row[SIZE])
    sine_square = radius_square / dr.select(row[SHAPE] == int(Shape.DISK), square + radius_square, square)
    opening = dr.select(sine_square < 1, sine_square / (1 + dr.safe_sqrt(1 - sine_square)), 2)
    is_sun = row[SHAPE] == int(Shape.SUN)
    axis = dr.select(is_sun, -Vec3(row[NORMAL]), offset * dr.rsqrt(square))
    return axis, dr.select(is_sun, row[SIZE], opening), dr.sqrt(square)


def _round_light(row: list[Float], direction: Vec3, cosine: Float, opening: Float, centre: Float) -> list[Float]:
    """The distance to a round emitter along a direction in its cone, that direction's pdf, and the falloff."""
    chord = dr.safe_sqrt(dr.square(row[SIZE]) - centre * centre * (1 - cosine * cosine))
    to_sphere = centre * cosine + dr.select(opening > 1, chord, -chord)
    distance = dr.select(row[SHAPE] == int(Shape.DISK), centre / cosine, to_sphere)
    local = unit(Vec3(*(-dr.dot(Vec3(row[axis]), direction) for axis in (U, V, NORMAL))))
    rim = dr.clip((local.z - row[CONE]) * row[SOFTNESS], 0, 1)
    distance = dr.select(row[SHAPE] == int(Shape.SUN), FAR / 2, distance)
    return [distance, dr.inv_two_pi / opening, rim * rim * (3 - 2 * rim)]


def _flat_light(row: list[Float], direction: Vec3, distance: Float) -> tuple[Vec3, Float]:
    """A flat emitter's radiance back along a direction, and that direction's pdf."""
    cosine = -dr.dot(Vec3(row[NORMAL]), direction)
    tangent = dr.norm(dr.cross(Vec3(row[NORMAL]), direction)) / cosine
    spread = dr.select(row[CONE] > 0, dr.maximum(row[CONE] - tangent, 0) * row[SOFTNESS], 1)
    radiance = dr.select(cosine > 0, Vec3(row[FRONT]) * spread, Vec3(row[BACK]))
    return radiance, distance * distance / dr.maximum(abs(cosine) * row[SIZE], 1e-20)


def _sample(row: list[Float], origin: Vec3, u: Vec2) -> tuple[Vec3, Float, Vec3, Float]:
    """Direction, distance, radiance and pdf."""

    def flat() -> tuple[Vec3, Float, Vec3, Float]:
        place = dr.select(row[SHAPE] == int(Shape.TRIANGLE), in_triangle(u), u - 0.5)
        disk = when(row[SHAPE] == int(Shape.ELLIPSE), lambda: Vec2(mi.warp.square_to_uniform_disk(u)) / 2, place)
        offset = Vec3(row[CENTRE]) + Vec3(row[U]) * disk.x + Vec3(row[V]) * disk.y - origin
        direction, distance = unit(offset), dr.norm(offset)
        return direction, distance, *_flat_light(row, direction, distance)

    def cone() -> tuple[Vec3, Float, Vec3, Float]:
        axis, opening, centre = _cone(row, origin)
        drop = u.x * opening
        direction = around(axis, drop, u.y)
        distance, pdf, falloff = _round_light(row, direction, 1 - drop, opening, centre)
        return direction, distance, Vec3(row[FRONT]) * falloff, pdf

    return dr.if_stmt((), row[SHAPE] < int(Shape.SPHERE), flat, cone, mode="symbolic")


def _tree(rows: Array, power: Array, tickets: Array, starts: Array) -> LightTree:
    """Over the sources whose rows begin at `starts`. A leaf holds its first ticket, and how many it has."""
    reach = np.where(rows[:, [SHAPE]] >= Shape.SPHERE, rows[:, [SIZE]], np.sqrt(rows[:, [SIZE]])) if len(starts) else 0
    low, high = (
        np.minimum.reduceat(rows[:, CENTRE] - reach, starts),
        np.maximum.reduceat(rows[:, CENTRE] + reach, starts),
    )
    payload = np.column_stack([(np.cumsum(tickets) - tickets)[starts], np.add.reduceat(tickets, starts)])
    return LightTree(low, high, np.add.reduceat(power, starts), payload)


class Lights:
    def __init__(self, lamps: list[Lamp], triangles: tuple[Array, Array, Array], world: World, limits: Limits) -> None:
        """`triangles` comes from `emitters.triangle_rows`."""
        self._world = world
        glowing, binding, offsets = triangles
        lit = []
        profiles: dict[bytes, int] = {}
        for lamp in lamps:
            row, watts = lamp_row(lamp)
            if lamp.profile is not None:
                row[PROFILE] = profiles.setdefault(lamp.profile.tobytes(), len(profiles) + 1)
                watts *= float(np.average(lamp.profile.mean(axis=1), weights=_RINGS))
            lit += [(row, watts)] * bool(watts > 0)
        self._profiles = Table(np.frombuffer(b"".join(profiles), np.float32).reshape(-1, 1).copy())
        lit.sort(key=lambda entry: (entry[0][SHAPE] != Shape.SUN, -entry[0][SIZE]))
        rows = np.concatenate([np.array([row for row, _ in lit], np.float32).reshape(-1, COLUMNS), glowing])
        radiance = glowing[:, FRONT].mean(axis=1) + glowing[:, BACK].mean(axis=1)
        power = np.concatenate([[power for _, power in lit], np.pi * radiance * glowing[:, SIZE]])
        # A source is a lamp, or one material of one instance.
        source = np.concatenate([np.arange(len(lit)), len(lit) + binding])
        source_power = np.bincount(source, power)[source] if len(source) else power
        # By the root of its power: a dim lamp is often the only one that reaches its corner.
        weight = power / np.sqrt(np.maximum(source_power, 1e-30))
        rows[: min(len(lit), HITTABLE), VISIBILITY] += _HITTABLE_FLAG
        rows[len(lit) :, VISIBILITY] += _HITTABLE_FLAG

        suns = int((rows[:, SHAPE] == Shape.SUN).sum())
        tickets, groups = np.zeros(len(rows), int), []
        for part in (slice(0, suns), slice(suns, None)):
            tickets[part] = deal(weight[part], 4096 + 2 * len(weight[part]), at_least=1)
            if total := tickets[part].sum():
                candidates = min(CANDIDATES, 2 * int((weight[part] > 0).sum()) - 1)
                rows[part, CHANCE] = tickets[part] / total
                groups.append((tickets[: part.start].sum(), total, candidates, _LOTTERY))
        starts = suns + np.flatnonzero(np.diff(source[suns:], prepend=-1))
        starts = starts if len(starts) > _FEW_SOURCES and tickets[suns:].any() else starts[:0]
        self._tree = _tree(rows, power, tickets, starts)
        if len(starts):
            held = np.add.reduceat(tickets, starts).repeat(np.diff(starts, append=len(rows)))
            rows[suns:, CHANCE] = _TREE_CHANCE * tickets[suns:] / np.maximum(held, 1)
            groups[-1] = 0, 0, _TREE_CANDIDATES, _TREE
        self._candidates = uniform(float(groups[-1][2] if groups else 1))
        groups += [(0, 0, 2, _WORLD)] * world.has_peaks
        self._rows, self._lottery = Table(rows), Lottery(tickets)
        self._groups, self.group_count = Table(np.array(groups).reshape(-1, 4)), uniform(len(groups), UInt32)
        # Clamps act on single samples, so they need Cycles' chances. Without its tree, it picks lights evenly.
        evenly = max(len(lit) + world.has_peaks, 1) * (1 + bool(len(lit) and len(glowing)))
        self.rarity = uniform(float(len(groups) if limits.light_tree else evenly))
        self._hittable = uniform(min(len(lit), HITTABLE), UInt32)
        self._offsets = integers(offsets + len(lit))

    def _profile(self, row: list[Float], direction: Vec3) -> Float:
        """The factor of a lamp's profile, for a ray that travels towards it."""

        def look_up() -> Float:
            x, y, ahead = unit(Vec3(*(-dr.dot(Vec3(row[axis]), direction) for axis in (U, V, NORMAL))))
            height, width = PROFILE_SHAPE
            place = Vec2(dr.atan2(x, y) * dr.inv_two_pi + 0.5, dr.safe_acos(ahead) * dr.inv_pi)
            place = dr.clip(place, 0, 0.99999) * Vec2(width - 1, height - 1)
            cell = (UInt32(row[PROFILE] - 1) * height + UInt32(place.y)) * width + UInt32(place.x)
            a, b, c, d = (self._profiles.row(cell + step)[0] for step in (0, 1, width, width + 1))
            across, down = place - dr.floor(place)
            return dr.lerp(dr.lerp(a, b, across), dr.lerp(c, d, across), down)

        return when((row[SHAPE] >= int(Shape.SPHERE)) & (row[PROFILE] > 0), look_up, Float(1))

    def _odds(self, row: list[Float]) -> Float:
        """Roughly how likely a shadow ray is to go to this emitter, for the weights between strategies."""
        return dr.minimum(row[CHANCE] * self._candidates, 1)

    def choose(
        self, group: UInt32, point: Point, bsdf: Bsdf, pick: Vec2, u: Vec2, active: Bool
    ) -> tuple[LightSample, Bool]:
        """One weighted sample from a group of lights, and whether that group is the world."""
        first, count, candidates, method = self._groups.row(group)

        def consider(i: Float, best: LightSample, total: Float, keep: Float) -> tuple[Float, LightSample, Float, Float]:
            ticket = (i + pick.x) / candidates
            place = u + Vec2(0.7548777, 0.5698403) * i
            place -= dr.floor(place)

            def from_world() -> tuple[Vec3, Float, Vec3, Float, Float, UInt32]:
                direction, radiance, pdf = self._world.sample(ticket, place)
                return direction, Float(FAR / 2), radiance, pdf, pdf, UInt32(int(Ray.ALL) | _HITTABLE_FLAG)

            def from_emitter() -> tuple[Vec3, Float, Vec3, Float, Float, UInt32]:
                evenly = first, count, Float(_TREE_CHANCE), ticket
                start, held, chance, left = when(
                    method == _TREE, lambda: self._tree.draw(point.position, ticket), evenly
                )
                row = self._rows.row(self._lottery.draw(start, held, left))
                direction, distance, radiance, pdf = _sample(row, point.position, place)
                radiance *= self._profile(row, direction)
                return (
                    direction,
                    distance,
                    radiance,
                    pdf * row[CHANCE] * chance / _TREE_CHANCE,
                    pdf * self._odds(row),
                    UInt32(row[VISIBILITY]),
                )

            drawn = dr.if_stmt((), method == _WORLD, from_world, from_emitter, mode="symbolic")
            direction, distance, radiance, pdf, nominal_pdf, flags = drawn
            response = bsdf.respond(direction, to_light=True)
            share = dr.select((flags & _HITTABLE_FLAG) != 0, heuristic(nominal_pdf, response.pdf), 1)
            radiance = radiance * dr.select(pdf > 0, share / (pdf * candidates), 0)
            diffuse = dr.select((flags & int(Ray.DIFFUSE)) != 0, response.diffuse * radiance, 0)
            specular = dr.select((flags & int(Ray.GLOSSY)) != 0, response.specular * radiance, 0)
            weight = luminance(abs(diffuse + specular))
            weight = dr.select(dr.isfinite(weight), weight, 0)
            total = total + weight
            odds = dr.select(weight > 0, weight / total, 0)
            take = keep < odds
            sample = LightSample(
                direction, distance, diffuse / weight, specular / weight, (flags & int(Ray.SHADOW)) != 0
            )
            keep = dr.minimum(dr.select(take, keep / odds, (keep - odds) / (1 - odds)), 0.999999)
            return i + 1, dr.select(take, sample, best), total, keep

        state = Float(0), dr.zeros(LightSample), Float(0), pick.y
        _, best, total, _ = dr.while_loop(state, lambda i, *_: active & (i < candidates), consider, mode="symbolic")
        best.diffuse, best.specular = best.diffuse * total, best.specular * total
        return best, method == _WORLD

    def passed(self, origin: Vec3, direction: Vec3, span: Vec2, kind: UInt32, pdf: Float, active: Bool) -> Vec3:
        """The radiance of the lamps between two distances along a ray, weighted against shadow rays."""

        def add(index: UInt32, total: Vec3) -> tuple[UInt32, Vec3]:
            row = self._rows.row(index)

            def flat() -> tuple[Float, Vec3, Float]:
                offset, normal = origin - Vec3(row[CENTRE]), Vec3(row[NORMAL])
                distance = -dr.dot(offset, normal) / dr.dot(direction, normal)
                edges = Vec3(row[U]), Vec3(row[V])
                place = Vec2(*(dr.dot(offset + direction * distance, e) / dr.squared_norm(e) for e in edges))
                extent = dr.select(row[SHAPE] == int(Shape.ELLIPSE), dr.norm(place), dr.max(abs(place)))
                return dr.select(extent <= 0.5, distance, -1), *_flat_light(row, direction, distance)

            def cone() -> tuple[Float, Vec3, Float]:
                axis, opening, centre = _cone(row, origin)
                drop = dr.squared_norm(direction - axis) / 2
                distance, light_pdf, falloff = _round_light(row, direction, 1 - drop, opening, centre)
                # A stand-in for a point is too small for a ray to find reliably.
                inside = (drop <= opening) & (opening > 1e-8) & (row[SIZE] != MIN_RADIUS)
                return dr.select(inside, distance, -1), Vec3(row[FRONT]) * falloff, light_pdf

            distance, radiance, light_pdf = dr.if_stmt((), row[SHAPE] < int(Shape.SPHERE), flat, cone, mode="symbolic")
            radiance *= self._profile(row, direction)
            counts = (distance > span.x) & (distance < span.y) & _has(row, kind & int(Ray.ALL))
            return index + 1, total + dr.select(counts, radiance * heuristic(pdf, light_pdf * self._odds(row)), 0)

        state = UInt32(0), Vec3(0)
        return dr.while_loop(state, lambda index, _: active & (index < self._hittable), add, mode="symbolic")[1]

    def already_counted(self, point: Point, direction: Vec3, distance: Float, pdf: Float) -> Vec3:
        """What shadow rays account for, of the emission that a bounced ray has hit.

        They use each triangle's mean emission, so the bounced ray adds the detail of a texture.
        """
        row = self._rows.row(dr.gather(UInt32, self._offsets, point.binding) + point.hit.triangle)
        radiance, light_pdf = _flat_light(row, direction, distance)
        return radiance * heuristic(light_pdf * self._odds(row), pdf)
