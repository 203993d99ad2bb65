"""Procedural textures. Their patterns are Cycles' own."""

from __future__ import annotations

from collections.abc import Callable
from math import ceil, pi

import bpy
import numpy as np

from irradia.scene import hashes
from irradia.scene.expression import (
    ONE,
    ZERO,
    Cells,
    Expr,
    Fractal,
    Input,
    Value,
    absolute,
    apply,
    attribute,
    combine,
    dot,
    lerp,
    lift,
    read,
    saturate,
    split,
)

from .graph import Node, Translator
from .image_nodes import placed
from .math_nodes import cosine, floor, fraction, length, less, maximum, minimum, sine
from .meshes import GENERATED

Point = tuple[Expr, Expr]  # the first three coordinates, and the fourth
_MOST_DETAIL = 15
_FEATURES = {
    "F1": 0,
    "F2": Cells.SECOND,
    "SMOOTH_F1": Cells.SMOOTH,
    "DISTANCE_TO_EDGE": Cells.EDGE,
    "N_SPHERE_RADIUS": Cells.RADIUS,
}
# Each turn of the Magic Texture: the channel that changes, the signs in its angle, and the angle's phase in quarters.
_MAGIC = (
    (1, (1, -1, 1), 3),
    (0, (1, -1, -1), 1),
    (2, (-1, -1, -1), 0),
    (0, (-1, 1, -1), 3),
    (1, (-1, 1, 1), 2),
    (1, (-1, 1, 1), 3),
    (0, (1, 1, 1), 1),
    (2, (1, 1, -1), 0),
    (0, (-1, -1, 1), 3),
    (1, (1, -1, 1), 2),
)
_AXES = {"X": (1, 0, 0), "Y": (0, 1, 0), "Z": (0, 0, 1)}


def _vector(node: Node) -> Expr:
    own = read(Input.POSITION) if node.scope.graph.is_world else attribute(GENERATED)
    return placed(node, node.linked("Vector", own)) * node.get("Scale", 1)


def _point(node: Node, dimensions: int) -> Point:
    w = node.get("W", 0) * node.get("Scale", 1)
    return (w, ZERO) if dimensions == 1 else (_vector(node), w)


def _off_the_edge(vector: Expr) -> Expr:
    """Faces often lie exactly where a pattern changes."""
    return (vector + 1e-6) * 0.999999


def _fractal(point: Point, dimensions: int, kind: Fractal, detail: Value, roughness: Value, shape: Value) -> Expr:
    octaves = combine(point[1], apply("clamp", detail, 0, _MOST_DETAIL), maximum(roughness, 0))
    return Expr("noise", (point[0], octaves, lift(shape)), dimensions, kind)


def _noise(node: Node) -> Expr:
    source = node.node
    dimensions = int(source.noise_dimensions[0])
    kind = Fractal.NORMALIZED if source.noise_type == "FBM" and source.normalize else Fractal[source.noise_type]

    def elsewhere(point: Point, seed: int) -> Point:
        keys = np.array([(seed, axis)[:dimensions] for axis in range(4)], np.float32)
        offset = (100 + 100 * hashes.share(keys)).tolist()
        return point[0] + offset, point[1] + offset[3] * (dimensions == 4)

    point = _point(node, dimensions)
    pushes = [_fractal(elsewhere(point, seed), dimensions, Fractal.FBM, 0, 0, 0) for seed in range(dimensions)]
    *push, push_w = (each * node["Distortion"] for each in (*pushes, ZERO, ZERO, ZERO)[:4])
    point = point[0] + combine(*push), point[1] + push_w
    shape = combine(node["Lacunarity"], node.get("Offset", 0), node.get("Gain", 1))
    points = point, elsewhere(point, dimensions), elsewhere(point, dimensions + 1)
    channels = [_fractal(each, dimensions, kind, node["Detail"], node["Roughness"], shape) for each in points]
    return combine(*channels) if node.output.name == "Color" else channels[0]


def _white_noise(node: Node) -> Expr:
    dimensions, w = int(node.node.noise_dimensions[0]), node.get("W", 0)
    color = Expr("white", (node["Vector"] if dimensions > 1 else w, w), dimensions)
    return color if node.output.name == "Color" else split(color)[0]


def _voronoi(node: Node) -> Expr:
    source, output = node.node, node.output.name
    dimensions = int(source.voronoi_dimensions[0])
    flags = _FEATURES[source.feature]
    is_plain = dimensions == 1 or flags & (Cells.EDGE | Cells.RADIUS)
    metric = "EUCLIDEAN" if is_plain else source.distance
    flags |= sum(Cells.__members__.get(name, 0) for name in (metric, "" if output == "Radius" else output.upper()))
    if dimensions == 1 and output == "W":
        flags |= Cells.POSITION
    if dimensions == 1 or bpy.app.version < (5, 0):
        flags |= Cells.HASH_BITS
        if dimensions == 4:
            node.note("its 4D cells lie elsewhere than in this version of Cycles")
    vector, w = _point(node, dimensions)
    randomness, exponent = saturate(node["Randomness"]), node.get("Exponent", 1)
    smoothness = apply("clamp", node.get("Smoothness", 0) * 0.5, 0, 0.5)

    def octave(scale: Expr) -> Expr:
        operands = vector * scale, combine(w * scale, randomness, smoothness), exponent
        value = Expr("voronoi", operands, dimensions, flags)
        return split(value)[0] if dimensions == 1 and output == "W" else value

    if output == "Radius":
        return octave(ONE)
    root = {"EUCLIDEAN": 0.5, "MANHATTAN": 1, "CHEBYCHEV": 0}.get(metric, ONE / exponent)
    farthest = (randomness * 0.5 + 0.5) * (1 if flags & Cells.EDGE else apply("power", dimensions, root))
    return _cell_octaves(node, octave, farthest * (2 if flags & Cells.SECOND else 1))


def _cell_octaves(node: Node, octave: Callable[[Expr], Expr], farthest: Expr) -> Expr:
    detail, roughness = apply("clamp", node["Detail"], 0, _MOST_DETAIL), saturate(node["Roughness"])
    is_edge, is_place = node.node.feature == "DISTANCE_TO_EDGE", node.output.name in ("Position", "W")
    value, span, scale, amplitude = octave(ONE), ONE, ONE, ONE
    for index in range(ceil(detail.data[0]) if detail.is_constant else _MOST_DETAIL):
        scale, amplitude = scale * node["Lacunarity"], amplitude * roughness
        share = amplitude * saturate(detail - index)
        if is_edge:
            value, span = lerp(value, minimum(value, octave(scale) / scale), share), lerp(span, ONE / scale, share)
        elif is_place:
            value = lerp(value, octave(scale) / scale, share)
        else:
            value, span = value + octave(scale) * share, span + share
    if is_place:
        return value / node["Scale"]
    return value / (span * (farthest if node.output.name == "Distance" else 1)) if node.node.normalize else value


def _wave(node: Node) -> Expr:
    source, vector = node.node, _off_the_edge(_vector(node))
    if source.wave_type == "BANDS":
        distance = dot(vector, _AXES.get(source.bands_direction, 0.5))
    else:
        distance = length(vector * (1 - lift(_AXES.get(source.rings_direction, 0))))
    point = vector * node["Detail Scale"], ZERO
    wobble = _fractal(point, 3, Fractal.NORMALIZED, node["Detail"], node["Detail Roughness"], 2) * 2 - 1
    angle = distance * 20 + node["Phase Offset"] + wobble * node["Distortion"]
    turns = angle * (0.5 / pi)
    profiles = {
        "SIN": 0.5 - cosine(angle) * 0.5,
        "SAW": fraction(turns),
        "TRI": absolute(turns - floor(turns + 0.5)) * 2,
    }
    return profiles[source.wave_profile]


def _gradient(node: Node) -> Expr:
    vector = _vector(node)
    x, y, _ = split(vector)
    ramp, ball = saturate(x), maximum(0.999999 - length(vector), 0)
    kinds = {
        "LINEAR": ramp,
        "QUADRATIC": ramp * ramp,
        "EASING": ramp * ramp * (3 - ramp * 2),
        "DIAGONAL": saturate((x + y) * 0.5),
        "RADIAL": apply("arctan2", y, x) * (0.5 / pi) + 0.5,
        "SPHERICAL": ball,
        "QUADRATIC_SPHERE": ball * ball,
    }
    return kinds[node.node.gradient_type]


def _magic(node: Node) -> Expr:
    vector, distortion, depth = _vector(node) * 5, node["Distortion"], node.node.turbulence_depth
    angles = combine(*(dot(vector, signs) for signs in ((1, 1, 1), (-1, 1, -1), (-1, -1, 1))))
    waves = sine(angles + (0, pi / 2, -pi / 2)) * (distortion if depth else 1)
    for channel, signs, quarters in _MAGIC[:depth]:
        waves = lerp(waves, sine(dot(waves, signs) + quarters * pi / 2) * distortion, _AXES["XYZ"[channel]])
    color = 0.5 - lerp(waves, waves / (distortion * 2), distortion / distortion)
    return color if node.output.name == "Color" else dot(color, 1 / 3)


def _checker(node: Node) -> Expr:
    is_odd = fraction(dot(floor(_off_the_edge(_vector(node))), 0.5)) * 2
    return lerp(node["Color2"], node["Color1"], is_odd) if node.output.name == "Color" else is_odd


def _brick(node: Node) -> Expr:
    source, (x, y, _), height = node.node, split(_vector(node)), node["Row Height"]
    row = floor(y / height)

    def every(rows: int) -> Expr:
        return less(fraction((row + 0.5) * (1 / rows)), 1 / rows)

    width = node["Brick Width"] * lerp(1, source.squash, every(source.squash_frequency))
    x += width * source.offset * every(source.offset_frequency)
    column = floor(x / width)
    x, y = x - column * width, y - row * height
    inside = minimum(minimum(x, y), minimum(width - x, height - y))
    depth = saturate((node["Mortar Size"] - inside) / (node["Mortar Size"] * maximum(node["Mortar Smooth"], 1e-9)))
    mortar = depth * depth * (3 - depth * 2)
    tint = saturate(apply("brick", row, column) + node["Bias"])
    color = lerp(lerp(node["Color1"], node["Color2"], tint), node["Mortar"], mortar)
    return color if node.output.name == "Color" else mortar


PATTERN_NODES: dict[str, Translator] = {
    "TEX_NOISE": _noise,
    "TEX_WHITE_NOISE": _white_noise,
    "TEX_VORONOI": _voronoi,
    "TEX_WAVE": _wave,
    "TEX_GRADIENT": _gradient,
    "TEX_MAGIC": _magic,
    "TEX_CHECKER": _checker,
    "TEX_BRICK": _brick,
}
