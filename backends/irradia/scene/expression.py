"""Shader values as expressions. Every value has three components; a scalar repeats itself.

Arithmetic on constants is folded here, so that a plain material costs the renderer no instruction.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from .data import Image

LUMINANCE = (0.2126729, 0.7151522, 0.0721750)

# Each takes an array library, NumPy's or Dr.Jit's, and three operands.
Operation = Callable[[Any, Any, Any, Any], Any]
CHEAP: dict[str, Operation] = {
    "multiply_add": lambda xp, a, b, c: a * b + c,
    "divide": lambda xp, a, b, c: xp.where(b != 0, a / b, 0),
    "minimum": lambda xp, a, b, c: xp.minimum(a, b),
    "maximum": lambda xp, a, b, c: xp.maximum(a, b),
    "clamp": lambda xp, a, b, c: xp.minimum(xp.maximum(a, b), c),
    "lerp": lambda xp, a, b, c: a + (b - a) * c,
    "less": lambda xp, a, b, c: xp.where(a < b, c, 0),
    "floor": lambda xp, a, b, c: xp.floor(a),
    "dot": lambda xp, a, b, c: a * 0 + xp.dot(a, b),
}
COSTLY: dict[str, Operation] = {
    "power": lambda xp, a, b, c: xp.where(
        a == 0,
        xp.where(b == 0, a + 1, a),
        xp.power(abs(a), b) * xp.where(a > 0, 1, xp.where(b == xp.floor(b), xp.cos(b * np.pi), 0)),
    ),
    "logarithm": lambda xp, a, b, c: xp.where(a > 0, xp.log(a), 0),
    "sine": lambda xp, a, b, c: xp.sin(a),
    "arctan2": lambda xp, a, b, c: xp.arctan2(a, b),
    "cross": lambda xp, a, b, c: xp.cross(a, b),
}
# What needs the point that is being shaded, or is only worked out there.
LOOKUPS = ("input", "attribute", "image", "normal_map", "fresnel", "transform", "noise", "voronoi", "white", "brick")
OPCODES = {name: code for code, name in enumerate((*CHEAP, *COSTLY, *LOOKUPS))}


class Input(IntEnum):
    """What a shader can ask of the point and the ray. Normals face the ray."""

    POSITION = 0
    NORMAL = 1
    TRUE_NORMAL = 2
    INCOMING = 3
    OBJECT_POSITION = 4
    OBJECT_NORMAL = 5
    BACKFACING = 6
    OBJECT_LOCATION = 7
    OBJECT_COLOR = 8
    OBJECT_NUMBERS = 9  # its alpha, pass index and random number
    PIXEL_STEP = 10  # along the triangle, as long as a pixel is wide there
    RAY_LENGTH = 11
    RAY_DEPTH = 12
    IS_CAMERA = 13
    IS_DIFFUSE = 14
    IS_GLOSSY = 15
    IS_TRANSMISSION = 16
    IS_SHADOW = 17
    IS_SINGULAR = 18


class Lookup(IntEnum):
    """Flags of an image or attribute look-up. An image repeats unless one says otherwise."""

    ALPHA = 1
    NEAREST = 2
    EXTEND = 4
    CLIP = 8
    MIRROR = 16
    UNPREMULTIPLY = 32


class Space(IntEnum):
    """Flags that change the object's matrix, before it multiplies a vector."""

    INVERSE = 1
    TRANSPOSED = 2


class Fractal(IntEnum):
    """How the octaves of a noise are joined."""

    FBM = 0
    NORMALIZED = 1  # the same, from 0 to 1
    MULTIFRACTAL = 2
    HETERO_TERRAIN = 3
    HYBRID_MULTIFRACTAL = 4
    RIDGED_MULTIFRACTAL = 5


class Cells(IntEnum):
    """Flags of a Voronoi look-up. With none, it gives the Euclidean distance to the nearest site."""

    SECOND = 1
    SMOOTH = 2
    EDGE = 4
    RADIUS = 8
    MANHATTAN = 16
    CHEBYCHEV = 32
    MINKOWSKI = 64
    COLOR = 128
    POSITION = 256
    W = 512
    HASH_BITS = 1024  # sites are placed by the bits of their cell's floats, not by its integers


@dataclass(frozen=True, eq=False)
class Expr:
    op: str  # "constant", or a key of OPCODES
    operands: tuple[Expr, ...] = ()
    data: Any = None  # a constant's three floats, an Input, an attribute's name, an Image or a pattern's dimensions
    flags: int = 0

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    def equals(self, number: float) -> bool:
        return self.is_constant and self.data == (number,) * 3

    def __add__(self, other: Value) -> Expr:
        return apply("multiply_add", self, 1, other)

    def __mul__(self, other: Value) -> Expr:
        return apply("multiply_add", self, other, 0)

    def __sub__(self, other: Value) -> Expr:
        return apply("multiply_add", other, -1, self)

    def __rsub__(self, other: Value) -> Expr:
        return apply("multiply_add", self, -1, other)

    def __truediv__(self, other: Value) -> Expr:
        return self if lift(other).equals(1) else apply("divide", self, other)

    __radd__, __rmul__ = __add__, __mul__


Value = Expr | float | Sequence[float]


def lift(value: Value) -> Expr:
    if isinstance(value, Expr):
        return value
    x, y, z = (value,) * 3 if isinstance(value, int | float) else value[:3]
    return Expr("constant", data=(float(x), float(y), float(z)))


ZERO, ONE = lift(0), lift(1)


def apply(op: str, *values: Value) -> Expr:
    a, b, c = (*map(lift, values), ZERO, ZERO)[:3]
    if op == "multiply_add":
        a, b = (b, a) if a.is_constant else (a, b)
        if a.equals(0) or b.equals(0):
            return c
        if c.equals(0) and (a.equals(1) or b.equals(1)):
            return b if a.equals(1) else a
        if b.equals(1) and a.op == op and a.operands[2].equals(0):
            return Expr(op, (*a.operands[:2], c))
    if op == "lerp" and (c.equals(0) or c.equals(1) or a is b):
        return b if c.equals(1) else a
    if op not in LOOKUPS and a.is_constant and b.is_constant and c.is_constant:
        with np.errstate(all="ignore"):
            folded = (CHEAP.get(op) or COSTLY[op])(np, np.array(a.data), np.array(b.data), np.array(c.data))
        return lift(np.where(np.isfinite(folded), folded, 0).tolist())
    return Expr(op, (a, b, c))


def lerp(a: Value, b: Value, share: Value) -> Expr:
    return apply("lerp", a, b, share)


def saturate(value: Value) -> Expr:
    return apply("clamp", value, 0, 1)


def dot(a: Value, b: Value) -> Expr:
    return apply("dot", a, b)


def sqrt(value: Value) -> Expr:
    return apply("power", value, 0.5)


def absolute(value: Expr) -> Expr:
    return apply("maximum", value, value * -1)


def normalize(vector: Expr) -> Expr:
    return vector / sqrt(dot(vector, vector))


def split(vector: Expr) -> tuple[Expr, Expr, Expr]:
    return dot(vector, (1, 0, 0)), dot(vector, (0, 1, 0)), dot(vector, (0, 0, 1))


def combine(x: Value, y: Value, z: Value) -> Expr:
    return lift(x) * (1, 0, 0) + lift(y) * (0, 1, 0) + lift(z) * (0, 0, 1)


def read(what: Input) -> Expr:
    return Expr("input", data=what)


def attribute(name: str, flags: int = 0) -> Expr:
    """One of `Mesh.attributes`; zero on a mesh that lacks it."""
    return Expr("attribute", data=name, flags=flags)


def transformed(vector: Expr, flags: int = 0) -> Expr:
    """From object to world space, without the translation; see `Space`."""
    return Expr("transform", (vector,), flags=flags)


def shifted(root: Expr, offset: Expr) -> Expr:
    """The value at a point nearby on the surface. `offset` is in world space."""

    @cache
    def visit(expr: Expr) -> Expr:
        if expr.op == "attribute" or (expr.op == "input" and expr.data in (Input.POSITION, Input.OBJECT_POSITION)):
            return replace(expr, operands=(sum(expr.operands, offset),))
        return replace(expr, operands=tuple(map(visit, expr.operands))) if expr.operands else expr

    return visit(root)


def texture(image: Image, uv: Expr, flags: int = 0) -> Expr:
    return Expr("image", (uv,), image, flags)


def panorama(image: Image, direction: Expr, flags: int = 0) -> Expr:
    """An equirectangular image laid out as Blender does: +X in the middle, +Y to its left."""
    x, y, z = split(direction)
    longitude, latitude = apply("arctan2", y, x), apply("arctan2", z, sqrt(x * x + y * y))
    # Half a texel from the poles, so that the top row does not blend with the bottom one.
    rim = 0.5 / image.pixels.shape[0]
    v = apply("clamp", latitude * (1 / np.pi) + 0.5, rim, 1 - rim)
    return texture(image, combine(longitude * (-0.5 / np.pi) + 0.5, v, 0), flags)
