"""Nodes that mix and adjust colours."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from irradia.scene.data import Image
from irradia.scene.expression import (
    LUMINANCE,
    ZERO,
    Expr,
    Lookup,
    absolute,
    apply,
    combine,
    dot,
    lerp,
    saturate,
    split,
    texture,
)

from .graph import Node, Translator
from .math_nodes import floor, less, maximum, minimum
from .spectra import COLDEST_K, HOTTEST_K, blackbody

_TABLE = 257  # entries from 0 to 1


def _to_hsv(color: Expr) -> tuple[Expr, Expr, Expr]:
    red, green, blue = split(color)
    value = maximum(red, maximum(green, blue))
    chroma = value - minimum(red, minimum(green, blue))
    others = lerp((blue - red) / chroma + 2, (red - green) / chroma + 4, less(green, value))
    hue = lerp((green - blue) / chroma, others, less(red, value)) * (1 / 6)
    return hue - floor(hue), chroma / value, value


def _from_hsv(hue: Expr, saturation: Expr, value: Expr) -> Expr:
    phase = hue + (1, 2 / 3, 1 / 3)
    return lerp(1, saturate(absolute((phase - floor(phase)) * 6 - 3) - 1), saturation) * value


def _borrowing(*channels: int) -> Callable[[Expr, Expr], Expr]:
    """A blend that takes some of hue, saturation and value from the second colour."""

    def blend(a: Expr, b: Expr) -> Expr:
        ours, theirs = _to_hsv(a), _to_hsv(b)
        result = _from_hsv(*(theirs[i] if i in channels else ours[i] for i in range(3)))
        return result if channels == (2,) else lerp(a, result, less(0, (theirs if 0 in channels else ours)[1]))

    return blend


# Each gives the result at a factor of 1.
_BLENDS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "MIX": lambda a, b: b,
    "ADD": lambda a, b: a + b,
    "SUBTRACT": lambda a, b: a - b,
    "MULTIPLY": lambda a, b: a * b,
    "DIVIDE": lambda a, b: lerp(a, a / b, b / b),
    "SCREEN": lambda a, b: 1 - (1 - a) * (1 - b),
    "OVERLAY": lambda a, b: lerp(1 - (1 - a) * (1 - b) * 2, a * b * 2, less(a, 0.5)),
    "SOFT_LIGHT": lambda a, b: (1 - a) * a * b + a * (1 - (1 - a) * (1 - b)),
    "LINEAR_LIGHT": lambda a, b: a + b * 2 - 1,
    "DIFFERENCE": lambda a, b: absolute(a - b),
    "EXCLUSION": lambda a, b: a + b - a * b * 2,
    "DARKEN": minimum,
    "LIGHTEN": maximum,
    "HUE": _borrowing(0),
    "SATURATION": _borrowing(1),
    "VALUE": _borrowing(2),
    "COLOR": _borrowing(0, 1),
}


def _mix(node: Node) -> Expr:
    source, a, b = node.node, node[1], node[2]
    share = saturate(node[0]) if getattr(source, "clamp_factor", True) else node[0]
    if getattr(source, "data_type", "RGBA") != "RGBA":
        return lerp(a, b, share)
    if source.blend_type == "DODGE":
        result = minimum(a / maximum(1 - share * b, 1e-9), 1)
    elif source.blend_type == "BURN":
        result = saturate(1 - (1 - a) / maximum(lerp(1, b, share), 1e-9))
    else:
        result = lerp(a, _BLENDS[source.blend_type](a, b), share)
    return saturate(result) if getattr(source, "clamp_result", getattr(source, "use_clamp", False)) else result


def _tabulated(rgba: Callable[[float], Iterable[float]], place: Expr, flags: int = 0) -> Expr:
    """A function on [0, 1] at `place`."""
    if place.is_constant:
        *color, alpha = rgba(min(max(place.data[0], 0), 1))
        return ZERO + (alpha if flags & Lookup.ALPHA else color)
    table = Image(np.array([[tuple(rgba(i / (_TABLE - 1))) for i in range(_TABLE)]], np.float32))
    half = 0 if flags & Lookup.NEAREST else 0.5
    return texture(table, place * ((_TABLE - 1) / _TABLE) + half / _TABLE, flags | Lookup.EXTEND)


def _ramp(node: Node) -> Expr:
    ramp = node.node.color_ramp
    flags = Lookup.NEAREST * (ramp.interpolation == "CONSTANT") | Lookup.ALPHA * (node.output.name == "Alpha")
    return _tabulated(ramp.evaluate, node[0], flags)


def _curves(node: Node) -> Expr:
    mapping = node.node.mapping
    mapping.initialize()

    def rgba(x: float) -> list[float]:
        combined = mapping.evaluate(mapping.curves[3], x)
        return [mapping.evaluate(curve, combined) for curve in mapping.curves[:3]] + [1]

    return lerp(node[1], combine(*(_tabulated(rgba, channel) for channel in split(node[1]))), node[0])


def _hue_saturation(node: Node) -> Expr:
    hue, saturation, value = _to_hsv(node["Color"])
    color = _from_hsv(hue + node["Hue"] + 0.5, saturate(saturation * node["Saturation"]), value * node["Value"])
    return maximum(lerp(node["Color"], color, node["Fac"]), 0)


def _other_curves(node: Node) -> Expr:
    """The Float Curve and the Vector Curves, over the span of their points."""
    mapping = node.node.mapping
    mapping.initialize()
    ends = [point.location[0] for curve in mapping.curves for point in curve.points]
    low, span = min(ends), max(max(ends) - min(ends), 1e-6)

    def bent(curve: Any, value: Expr) -> Expr:
        place = (value - low) * (1 / span)
        inside = _tabulated(lambda x: [mapping.evaluate(curve, low + x * span)] * 4, place)
        before, start, end, after = (mapping.evaluate(curve, low + x * span) for x in (-1, 0, 1, 2))
        return inside + minimum(place, 0) * (start - before) + maximum(place - 1, 0) * (after - end)

    parts = [bent(curve, value) for curve, value in zip(mapping.curves, split(node[1]), strict=False)]
    return lerp(node[1], combine(*parts) if len(parts) == 3 else parts[0], node[0])


def _blackbody(node: Node) -> Expr:
    span = HOTTEST_K - COLDEST_K
    return _tabulated(lambda x: [*blackbody(COLDEST_K + x * span), 1], (node[0] - COLDEST_K) * (1 / span))


def _separate(node: Node) -> Expr:
    channels = split(node[0]) if node.node.mode == "RGB" else _to_hsv(node[0])
    if node.node.mode == "HSL":
        hue, saturation, value = channels
        lightness = value * (1 - saturation * 0.5)
        channels = hue, (value - lightness) / minimum(lightness, 1 - lightness), lightness
    return channels[list(node.node.outputs).index(node.output)]


def _combine(node: Node) -> Expr:
    if node.node.mode == "HSL":
        value = node[2] + node[1] * minimum(node[2], 1 - node[2])
        return _from_hsv(node[0], (value - node[2]) * 2 / value, value)
    return (combine if node.node.mode == "RGB" else _from_hsv)(node[0], node[1], node[2])


COLOR_NODES: dict[str, Translator] = {
    "MIX": _mix,
    "MIX_RGB": _mix,
    "VALTORGB": _ramp,
    "CURVE_RGB": _curves,
    "CURVE_FLOAT": _other_curves,
    "CURVE_VEC": _other_curves,
    "BLACKBODY": _blackbody,
    "HUE_SAT": _hue_saturation,
    "SEPARATE_COLOR": _separate,
    "COMBINE_COLOR": _combine,
    "INVERT": lambda node: lerp(node[1], 1 - node[1], node[0]),
    "GAMMA": lambda node: apply("power", node[0], node[1]),
    "RGBTOBW": lambda node: dot(node[0], LUMINANCE),
    "BRIGHTCONTRAST": lambda node: maximum(node[0] * (node[2] + 1) + node[1] - node[2] * 0.5, 0),
}
