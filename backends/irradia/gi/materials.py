"""Runs compiled materials (`irradia.scene.program`) at surface points.

They are interpreted, not traced into the kernel, so a new material compiles nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace

import numpy as np

from ..scene.data import Material, Ray
from ..scene.expression import CHEAP, COSTLY, OPCODES, Input, Lookup, Space
from ..scene.program import REGISTERS, may_have
from ..scene.surface import FIELDS, NORMALS, Surface
from . import patterns
from .arrays import Bool, Float, Table, UInt32, Vec3, Vec4, dr, frame, uniform, unit, when
from .geometry import Geometry, Point
from .microfacet import fresnel
from .textures import Textures

SINGULAR = 32  # beside the flags of Ray: the last bounce was mirror-like
_LEAST_STEP = 50  # times a point's rounding margin, or a bump's slope would be noise
_BLURRED, _BLURRED_DETAIL = 0.25, 2  # a cone of a wider angle sees no bumps, and no more noise detail than this
_RARE = ["translucent", "coat", "holdout", "absorption", "coat_shape", "coat_normal"]  # read only if in use
_COMMON = [name for name in FIELDS if name not in _RARE]

_SHARED_NAMES = ("minimum", "maximum", "floor", "dot", "cross", "power", "sin", "cos", "log")
_AS_NUMPY = SimpleNamespace(where=dr.select, arctan2=dr.atan2, **{name: getattr(dr, name) for name in _SHARED_NAMES})


@dataclass
class Arrival:
    """The ray that reached a point."""

    direction: Vec3
    kind: UInt32  # flags of Ray, and SINGULAR
    depth: UInt32  # bounces so far
    # Of the cone that it stands for: the width in metres, and the angle.
    footprint: Float = 0.0
    spread: Float = 0.0


class Materials:
    def __init__(self, materials: list[Material], geometry: Geometry, earlier: Materials | None = None) -> None:
        self._geometry = geometry
        images = {image.key: image for material in materials for image in material.images}
        same = earlier and earlier._textures.keys == list(images)
        self._textures: Textures = earlier._textures if earlier and same else Textures(list(images.values()))
        self.attribute_names = sorted({name for material in materials for name in material.attributes})

        image_index = {key: i for i, key in enumerate(images)}
        programs = [material.code.copy() for material in materials]
        for material, code in zip(materials, programs, strict=True):
            for op, indices in (
                ("image", [image_index[image.key] for image in material.images]),
                ("attribute", [self.attribute_names.index(name) for name in material.attributes]),
            ):
                rows = code[:, 0] == OPCODES[op]
                code[rows, 2] = np.array(indices)[code[rows, 2].astype(int)]
        self._code = Table(np.concatenate(programs))
        ends = np.cumsum([len(code) for code in programs])
        spans = [
            (end - len(m.code), end - len(m.code) + m.without_normals, end)
            for m, end in zip(materials, ends, strict=True)
        ]
        self._spans = Table(np.array(spans))
        values = np.stack([material.values for material in materials])
        self._common, self._rare = (
            Table(values[:, [FIELDS.index(n) for n in names]].reshape(len(values), -1)) for names in (_COMMON, _RARE)
        )
        self._has_rare = uniform(any(may_have(material, *_RARE) for material in materials), Bool)

    def evaluate(self, material: UInt32, point: Point, arrival: Arrival, active: Bool) -> Surface[Vec3]:
        """Every field has three components; `normal` is the unit shading normal."""
        registers = dr.alloc_local(Vec3, REGISTERS)
        normal = self._geometry.to_world(point, self._geometry.object_normal(point.hit))
        is_blurred = Bool(arrival.spread > _BLURRED)
        start, short, end = map(UInt32, self._spans.row(material, active)[:3])
        end, most_detail = dr.select(is_blurred, short, end), dr.select(is_blurred, Float(_BLURRED_DETAIL), dr.inf)

        def step(counter: UInt32, registers: dr.Local) -> tuple[UInt32, dr.Local]:
            row = self._code.row(counter)
            op, target, data, flags = map(UInt32, row[:4])
            a, b, c = (_operand(row[i : i + 4], registers) for i in (4, 8, 12))
            value = Vec3(0)
            for name, operation in CHEAP.items():
                value = dr.select(op == OPCODES[name], operation(_AS_NUMPY, a, b, c), value)
            branches: dict[str, Callable[[], Vec3]] = {
                name: partial(f, _AS_NUMPY, a, b, c) for name, f in COSTLY.items()
            }
            geometry, hit = self._geometry, point.hit
            # A look-up of the point is moved by its operand; see `expression.shifted`.
            is_moved = ((op == OPCODES["input"]) | (op == OPCODES["attribute"])) & (dr.squared_norm(a) > 0)
            nearby = when(is_moved, lambda: geometry.moved(hit, a), hit)
            inverse, transposed = ((flags & int(flag)) != 0 for flag in Space)
            branches |= {
                "input": lambda: self._input(
                    data, replace(point, position=point.position + a, hit=nearby), normal, arrival
                ),
                "attribute": lambda: geometry.attribute(nearby, data, flags == int(Lookup.ALPHA)),
                "transform": lambda: geometry.transformed(hit, a, inverse, transposed),
                "noise": lambda: Vec3(patterns.noise(Vec4(*a, b.x), data, flags, dr.minimum(b.y, most_detail), b.z, c)),
                "voronoi": lambda: patterns.voronoi(Vec4(*a, b.x), data, flags, b.y, b.z, c.x),
                "white": lambda: patterns.white(Vec4(*a, b.x), data),
                "brick": lambda: Vec3(patterns.brick_tint(a.x, b.x)),
                "image": lambda: self._textures.look_up(data, a, flags),
                "normal_map": lambda: self._normal_map(point, a, b, c.x),
                "fresnel": lambda: Vec3(fresnel(abs(a.x), b.x)),
            }
            for name, branch in branches.items():
                value = when(op == OPCODES[name], branch, value)
            registers.write(dr.select(dr.isfinite(value), value, 0), target)
            return counter + 1, registers

        _, registers = dr.while_loop((start, registers), lambda counter, _: counter < end, step, mode="symbolic")

        def fields(table: Table) -> list[Vec3]:
            row = table.row(material)
            return [_operand(row[i : i + 4], registers, active) for i in range(0, len(row), 4)]

        rare = when(self._has_rare & active, lambda: fields(self._rare), [Vec3(0) for _ in _RARE])
        surface = Surface(**dict(zip(_COMMON + _RARE, fields(self._common) + rare, strict=True)))
        for name in NORMALS:
            own = getattr(surface, name)
            setattr(surface, name, dr.select(~is_blurred & (dr.squared_norm(own) > 1e-12), unit(own), normal))
        return surface

    def _input(self, which: UInt32, point: Point, normal: Vec3, arrival: Arrival) -> Vec3:
        def flag(bit: int) -> Float:
            return dr.select((arrival.kind & int(bit)) != 0, Float(1), 0)

        inputs = {
            Input.POSITION: point.position,
            Input.NORMAL: normal,
            Input.TRUE_NORMAL: point.normal,
            Input.INCOMING: -arrival.direction,
            Input.PIXEL_STEP: frame(point.normal)[0] * dr.maximum(arrival.footprint, _LEAST_STEP * point.margin),
            Input.BACKFACING: dr.select(point.backfacing, Float(1), 0),
            Input.RAY_LENGTH: point.hit.distance,
            Input.RAY_DEPTH: Float(arrival.depth),
            Input.IS_SINGULAR: flag(SINGULAR),
        } | {Input[f"IS_{ray.name}"]: flag(ray) for ray in Ray}
        value = Vec3(0)
        for name, candidate in inputs.items():
            value = dr.select(which == int(name), Vec3(candidate), value)
        geometry, hit = self._geometry, point.hit
        value = when(which == int(Input.OBJECT_POSITION), lambda: geometry.object_position(hit), value)
        value = when(which == int(Input.OBJECT_NORMAL), lambda: geometry.object_normal(hit), value)

        def info() -> Vec3:
            location, color, numbers = geometry.object_info(hit)
            return dr.select(
                which == int(Input.OBJECT_LOCATION),
                location,
                dr.select(which == int(Input.OBJECT_COLOR), color, numbers),
            )

        return when((which >= int(Input.OBJECT_LOCATION)) & (which <= int(Input.OBJECT_NUMBERS)), info, value)

    def _normal_map(self, point: Point, color: Vec3, tangent: Vec3, strength: Float) -> Vec3:
        """`tangent` is in object space; it is twice as long where the UV map is mirrored."""
        normal = self._geometry.object_normal(point.hit)
        sign = dr.select(dr.squared_norm(tangent) > 2, Float(-1), 1)
        tangent = unit(tangent - normal * dr.dot(normal, tangent))
        x, y, z = 2 * color - 1
        sideways = (tangent * x + dr.cross(normal, tangent) * (y * sign)) * strength
        return self._geometry.to_world(point, sideways + normal * dr.lerp(1, z, dr.clip(strength, 0, 1)))


def _operand(encoded: list[Float], registers: dr.Local, active: Bool = True) -> Vec3:
    register = encoded[3]
    return when(active & (register >= 0), lambda: registers.read(UInt32(register)), Vec3(encoded[:3]))
