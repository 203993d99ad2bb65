"""Nodes that compute with numbers and vectors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import pi

from irradia.scene.expression import (
    ONE,
    ZERO,
    Expr,
    absolute,
    apply,
    combine,
    dot,
    lerp,
    normalize,
    saturate,
    split,
    sqrt,
)

from .graph import Node, Translator, Unsupported

floor, minimum, maximum, sine = (partial(apply, op) for op in ("floor", "minimum", "maximum", "sine"))


def less(a: Expr | float, b: Expr | float) -> Expr:
    return apply("less", a, b, 1)


def _sign(a: Expr) -> Expr:
    return less(0, a) - less(a, 0)


def _truncate(a: Expr) -> Expr:
    return floor(absolute(a)) * _sign(a)


def _length(a: Expr) -> Expr:
    return sqrt(dot(a, a))


# Shared by Math and Vector Math. Each takes the inputs that the node shows.
_OPERATIONS: dict[str, Callable[..., Expr]] = {
    "ADD": lambda a, b: a + b,
    "SUBTRACT": lambda a, b: a - b,
    "MULTIPLY": lambda a, b: a * b,
    "SCALE": lambda a, b: a * b,
    "DIVIDE": lambda a, b: a / b,
    "MULTIPLY_ADD": lambda a, b, c: a * b + c,
    "POWER": partial(apply, "power"),
    "SQRT": sqrt,
    "INVERSE_SQRT": lambda a: ONE / sqrt(a),
    "EXPONENT": partial(apply, "power", 2.718281828459045),
    "ABSOLUTE": absolute,
    "MINIMUM": minimum,
    "MAXIMUM": maximum,
    "LESS_THAN": less,
    "GREATER_THAN": lambda a, b: less(b, a),
    "SIGN": _sign,
    "COMPARE": lambda a, b, c: 1 - less(maximum(c, 1e-5), absolute(a - b)),
    "ROUND": lambda a: floor(a + 0.5),
    "FLOOR": floor,
    "CEIL": lambda a: floor(a * -1) * -1,
    "TRUNC": _truncate,
    "FRACT": lambda a: a - floor(a),
    "FRACTION": lambda a: a - floor(a),
    "MODULO": lambda a, b: (a - _truncate(a / b) * b) * (b / b),
    "FLOORED_MODULO": lambda a, b: (a - floor(a / b) * b) * (b / b),
    "SNAP": lambda a, b: floor(a / b) * b,
    "SINE": sine,
    "COSINE": lambda a: sine(a + pi / 2),
    "TANGENT": lambda a: sine(a) / sine(a + pi / 2),
    "ARCTANGENT": lambda a: apply("arctan2", a, 1),
    "ARCTAN2": partial(apply, "arctan2"),
    "RADIANS": lambda a: a * (pi / 180),
    "DEGREES": lambda a: a * (180 / pi),
    "DOT_PRODUCT": dot,
    "CROSS_PRODUCT": partial(apply, "cross"),
    "LENGTH": _length,
    "DISTANCE": lambda a, b: _length(a - b),
    "NORMALIZE": normalize,
}


def _math(node: Node) -> Expr:
    operation = _OPERATIONS.get(node.node.operation)
    if not operation:
        raise Unsupported(f"its {node.node.operation.replace('_', ' ').title()} operation is left out", node[0])
    result = operation(*(node[i] for i in range(3) if i in node))
    return saturate(result) if getattr(node.node, "use_clamp", False) else result


def _between(value: Expr, a: Expr, b: Expr) -> Expr:
    return apply("clamp", value, minimum(a, b), maximum(a, b))


def _clamp(node: Node) -> Expr:
    clamp = _between if node.node.clamp_type == "RANGE" else partial(apply, "clamp")
    return clamp(node[0], node[1], node[2])


def _map_range(node: Node) -> Expr:
    share, kind = (node[0] - node[1]) / (node[2] - node[1]), node.node.interpolation_type
    if kind == "STEPPED":
        share = floor(share * (node[5] + 1)) / node[5]
    elif kind != "LINEAR":
        t = saturate(share)
        share = t * t * (3 - t * 2) if kind == "SMOOTHSTEP" else t * t * t * (t * (t * 6 - 15) + 10)
    result = lerp(node[3], node[4], share)
    return _between(result, node[3], node[4]) if node.node.clamp else result


def _turned(vector: Expr, euler: Expr, inverse: bool = False) -> Expr:
    turns = list(zip(((1, 0, 0), (0, 1, 0), (0, 0, 1)), split(euler * (-1 if inverse else 1)), strict=True))
    for axis, angle in reversed(turns) if inverse else turns:
        if not angle.equals(0):
            vector = vector * lerp(sine(angle + pi / 2), 1, axis) + apply("cross", sine(angle) * axis, vector)
    return vector


def mapped(kind: str, vector: Expr, location: Expr, rotation: Expr, scale: Expr) -> Expr:
    if kind == "TEXTURE":
        return _turned(vector - location, rotation, inverse=True) / scale
    if kind == "NORMAL":
        return normalize(_turned(vector / scale, rotation))
    return _turned(vector * scale, rotation) + (location if kind == "POINT" else ZERO)


def _mapping(node: Node) -> Expr:
    location = node["Location"] if "Location" in node else ZERO
    return mapped(node.node.vector_type, node["Vector"], location, node["Rotation"], node["Scale"])


MATH_NODES: dict[str, Translator] = {
    "MATH": _math,
    "VECT_MATH": _math,
    "CLAMP": _clamp,
    "MAP_RANGE": _map_range,
    "MAPPING": _mapping,
    "SEPXYZ": lambda node: split(node[0])["XYZ".index(node.output.name)],
    "COMBXYZ": lambda node: combine(node[0], node[1], node[2]),
}
