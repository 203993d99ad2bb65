"""Nodes that compute with numbers and vectors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import e, pi

from irradia.scene.expression import (
    ONE,
    ZERO,
    Expr,
    absolute,
    apply,
    combine,
    dot,
    lerp,
    lift,
    normalize,
    saturate,
    split,
    sqrt,
)

from .graph import Node, Translator, Unsupported

floor, minimum, maximum, sine = (partial(apply, op) for op in ("floor", "minimum", "maximum", "sine"))
_exp = partial(apply, "power", e)


def less(a: Expr | float, b: Expr | float) -> Expr:
    return apply("less", a, b, 1)


def _sign(a: Expr) -> Expr:
    return less(0, a) - less(a, 0)


def _truncate(a: Expr) -> Expr:
    return floor(absolute(a)) * _sign(a)


def length(a: Expr) -> Expr:
    return sqrt(dot(a, a))


def fraction(a: Expr) -> Expr:
    return a - floor(a)


def cosine(a: Expr) -> Expr:
    return sine(a + pi / 2)


def _arcsine(a: Expr) -> Expr:
    return apply("arctan2", a, sqrt(1 - a * a))


def _smooth_minimum(a: Expr, b: Expr, width: Expr) -> Expr:
    overlap = maximum(width - absolute(a - b), 0) / width
    return minimum(a, b) - overlap * overlap * overlap * width * (1 / 6)


def _refract(ray: Expr, normal: Expr, eta: Expr) -> Expr:
    facing = dot(normalize(normal), ray)
    square = 1 - eta * eta * (1 - facing * facing)
    return (ray * eta - normalize(normal) * (eta * facing + sqrt(square))) * (1 - less(square, 0))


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
    "EXPONENT": _exp,
    "LOGARITHM": lambda a, b: apply("logarithm", a) / apply("logarithm", b),
    "SMOOTH_MIN": _smooth_minimum,
    "SMOOTH_MAX": lambda a, b, c: _smooth_minimum(a * -1, b * -1, c) * -1,
    "WRAP": lambda a, high, low: fraction((a - low) / (high - low)) * (high - low) + low,
    "PINGPONG": lambda a, b: absolute(fraction((a - b) / (b * 2)) * b * 2 - b),
    "ARCSINE": _arcsine,
    "ARCCOSINE": lambda a: pi / 2 - _arcsine(a),
    "SINH": lambda a: (_exp(a) - _exp(a * -1)) * 0.5,
    "COSH": lambda a: (_exp(a) + _exp(a * -1)) * 0.5,
    "TANH": lambda a: 1 - lift(2) / (_exp(minimum(a, 20) * 2) + 1),
    "PROJECT": lambda a, b: b * (dot(a, b) / dot(b, b)),
    "REFLECT": lambda a, b: a - b * (dot(a, b) * 2 / dot(b, b)),
    "REFRACT": _refract,
    "FACEFORWARD": lambda a, b, c: a * (less(dot(b, c), 0) * 2 - 1),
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
    "FRACT": fraction,
    "FRACTION": fraction,
    "MODULO": lambda a, b: (a - _truncate(a / b) * b) * (b / b),
    "FLOORED_MODULO": lambda a, b: (a - floor(a / b) * b) * (b / b),
    "SNAP": lambda a, b: floor(a / b) * b,
    "SINE": sine,
    "COSINE": cosine,
    "TANGENT": lambda a: sine(a) / cosine(a),
    "ARCTANGENT": lambda a: apply("arctan2", a, 1),
    "ARCTAN2": partial(apply, "arctan2"),
    "RADIANS": lambda a: a * (pi / 180),
    "DEGREES": lambda a: a * (180 / pi),
    "DOT_PRODUCT": dot,
    "CROSS_PRODUCT": partial(apply, "cross"),
    "LENGTH": length,
    "DISTANCE": lambda a, b: length(a - b),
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
            vector = vector * lerp(cosine(angle), 1, axis) + apply("cross", sine(angle) * axis, vector)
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


def _rotate(node: Node) -> Expr:
    source, vector = node.node, node["Vector"] - node["Center"]
    if source.rotation_type == "EULER_XYZ":
        return _turned(vector, node["Rotation"], source.invert) + node["Center"]
    axis = normalize(node["Axis"]) if "Axis" in node else lift([name == source.rotation_type[0] for name in "XYZ"])
    angle = node["Angle"] * (-1 if source.invert else 1) * dot(axis, axis)
    return (
        lerp(axis * dot(axis, vector), vector, cosine(angle))
        + apply("cross", axis, vector) * sine(angle)
        + node["Center"]
    )


MATH_NODES: dict[str, Translator] = {
    "MATH": _math,
    "VECT_MATH": _math,
    "CLAMP": _clamp,
    "MAP_RANGE": _map_range,
    "MAPPING": _mapping,
    "VECTOR_ROTATE": _rotate,
    "SEPXYZ": lambda node: split(node[0])["XYZ".index(node.output.name)],
    "COMBXYZ": lambda node: combine(node[0], node[1], node[2]),
}
