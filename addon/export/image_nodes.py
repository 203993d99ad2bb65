"""Nodes that read an image."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import pi

from irradia.errors import IrradiaError
from irradia.scene.data import Image
from irradia.scene.expression import (
    ONE,
    ZERO,
    Expr,
    Input,
    Lookup,
    absolute,
    apply,
    attribute,
    combine,
    dot,
    lerp,
    lift,
    normalize,
    panorama,
    read,
    saturate,
    split,
    sqrt,
    texture,
)

from .graph import Node, Translator
from .images import has_own_alpha
from .math_nodes import floor, fraction, less, mapped, maximum
from .meshes import UV

_MISSING = lift((1, 0, 1))
_EXTENSIONS = {"REPEAT": 0, "EXTEND": Lookup.EXTEND, "CLIP": Lookup.CLIP, "MIRROR": Lookup.MIRROR}
_FIRST_TILE = 1001


def placed(node: Node, vector: Expr) -> Expr:
    """Applies the mapping that a texture node keeps in the sidebar."""
    own = node.node.texture_mapping
    return mapped(own.vector_type, vector, *(lift(tuple(part)) for part in (own.translation, own.rotation, own.scale)))


def _tiled(tiles: dict[int, Image], missing: Expr, flags: int, uv: Expr) -> Expr:
    """A UDIM's tiles lie ten to a row."""
    number, value = dot(floor(uv), (1, 10, 0)) + _FIRST_TILE, missing
    for tile, image in tiles.items():
        value = lerp(value, texture(image, fraction(uv), flags), less(absolute(number - tile), 0.5))
    return value


def _wrapped(vector: Expr, is_sphere: bool) -> Expr:
    x, y, z = split(vector * 2 - 1)
    height = apply("arctan2", z, sqrt(x * x + y * y)) * (1 / pi) if is_sphere else z * 0.5
    return combine(0.5 - apply("arctan2", x, y) * (0.5 / pi), height + 0.5, 0)


def _boxed(look_up: Callable[[Expr], Expr], vector: Expr, blend: float) -> Expr:
    """One picture along each of the object's axes."""
    normal = read(Input.OBJECT_NORMAL) * (1 - read(Input.BACKFACING) * 2)
    steep = absolute(normal) / dot(absolute(normal), 1)
    (x, y, z), (side, front, top), (a, b, c) = split(vector), split(normal), split(steep)
    # Near an edge of the box the two steepest faces share the point; near a corner, all three.
    blend = max(blend, 1e-5)
    limit = (1 + blend) / 2
    is_flattest = combine(less(a, b) * less(a, c), (1 - less(a, b)) * less(b, c), 0)
    is_flattest += (1 - dot(is_flattest, 1)) * (0, 0, 1)
    least = dot(steep, is_flattest)
    at_edge = saturate((steep / (1 - least) - (1 - limit)) * (1 / blend)) * (1 - is_flattest)
    at_corner = (steep * (2 - limit) + (limit - 1)) * (1 / blend)
    is_shared = less(maximum(maximum(a, b), c), (1 - least) * limit) * (1 - less(least, (1 - least) * (1 - limit)))
    places = (
        combine(lerp(y, 1 - y, less(side, 0)), z, 0),
        combine(lerp(x, 1 - x, less(0, front)), z, 0),
        combine(lerp(y, 1 - y, less(0, top)), x, 0),
    )
    weights = split(lerp(at_edge, at_corner, is_shared) if blend > 1e-5 else at_edge)
    return sum((look_up(place) * weight for place, weight in zip(places, weights, strict=True)), ZERO)


def _mirror_ball(direction: Expr) -> Expr:
    x, y, z = split(normalize(direction))
    return combine(x, z, 0) / sqrt(8 - y * 8) + 0.5


def _image(node: Node) -> Expr:
    source, wants_alpha, graph = node.node, node.output.name == "Alpha", node.scope.graph
    missing = ONE if wants_alpha else _MISSING
    if not source.image:
        return missing
    numbers = [tile.number for tile in source.image.tiles] if source.image.source == "TILED" else [0]
    tiles = {}
    for number in numbers:
        try:
            tiles[number] = graph.load_image(source.image, number)
        except IrradiaError as error:
            node.note(str(error))
    if not tiles:
        return missing
    if source.image.source in ("SEQUENCE", "MOVIE"):
        node.note("only one frame of its image is used")
    if source.interpolation in ("Cubic", "Smart"):
        node.note("Cubic and Smart interpolation are rendered as Linear")
    flags = Lookup.NEAREST * (source.interpolation == "Closest") | Lookup.ALPHA * wants_alpha
    if source.type == "TEX_ENVIRONMENT":
        image, direction = tiles[min(tiles)], placed(node, node.linked("Vector", read(Input.POSITION)))
        is_ball = source.projection == "MIRROR_BALL"
        return texture(image, _mirror_ball(direction), flags) if is_ball else panorama(image, direction, flags)

    # Cycles restores the colour under the alpha only where the material uses that alpha.
    flags |= Lookup.UNPREMULTIPLY * (source.outputs["Alpha"].is_linked and has_own_alpha(source.image))
    flags |= _EXTENSIONS[source.extension]
    look_up = partial(texture, tiles[0], flags=flags) if 0 in tiles else partial(_tiled, tiles, missing, flags)
    vector = placed(node, node.linked("Vector", ZERO if graph.is_world else attribute(UV)))
    if source.projection == "BOX":
        return _boxed(look_up, vector, source.projection_blend)
    return look_up(vector if source.projection == "FLAT" else _wrapped(vector, source.projection == "SPHERE"))


IMAGE_NODES: dict[str, Translator] = dict.fromkeys(("TEX_IMAGE", "TEX_ENVIRONMENT"), _image)
