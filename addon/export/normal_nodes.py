"""Nodes that bend the shading normal, or carry vectors between spaces."""

from __future__ import annotations

from irradia.scene.expression import (
    Expr,
    Input,
    Space,
    Value,
    apply,
    attribute,
    dot,
    lerp,
    normalize,
    read,
    shifted,
    transformed,
)

from .graph import Node, Translator, Unsupported
from .math_nodes import maximum
from .meshes import TANGENT

FILTER_WIDTH = 0.1  # of a pixel, over which a displacement's slope is taken


def bumped(normal: Expr, height: Expr, filter_width: Value = FILTER_WIDTH) -> Expr:
    """The normal of a surface that is raised by `height` metres."""
    if height.is_constant:
        return normal
    across = read(Input.PIXEL_STEP) * maximum(filter_width, 1e-3)
    along = apply("cross", read(Input.TRUE_NORMAL), across)
    first, second = apply("cross", along, normal), apply("cross", normal, across)
    slope = first * (shifted(height, across) - height) + second * (shifted(height, along) - height)
    return normalize(normal - slope / dot(across, first))


def _bump(node: Node) -> Expr:
    normal = node.linked("Normal", read(Input.NORMAL))
    height = node["Height"] * (node["Distance"] * (-1 if node.node.invert else 1))
    return normalize(lerp(normal, bumped(normal, height, node["Filter Width"]), maximum(node["Strength"], 0)))


def _displacement(node: Node) -> Expr:
    normal, height = node.linked("Normal", read(Input.NORMAL)), (node["Height"] - node["Midlevel"]) * node["Scale"]
    if node.node.space == "OBJECT":
        normal = transformed(normalize(transformed(normal, Space.TRANSPOSED)))
    return normal * height


def _normal_map(node: Node) -> Expr:
    color, strength, space = node["Color"], maximum(node["Strength"], 0), node.node.space
    if getattr(node.node, "convention", "OPENGL") == "DIRECTX":
        color = color * (1, -1, 1) + (0, 1, 0)
    if space == "TANGENT":
        return apply("normal_map", color, attribute(TANGENT + node.node.uv_map), strength)
    normal = (color * 2 - 1) * ((1, -1, -1) if "BLENDER" in space else 1)
    normal = normalize(transformed(normal, Space.INVERSE | Space.TRANSPOSED) if "OBJECT" in space else normal)
    return normalize(lerp(read(Input.NORMAL), normal * (1 - read(Input.BACKFACING) * 2), strength))


def _vector_transform(node: Node) -> Expr:
    source, vector = node.node, node[0]
    if source.convert_from == source.convert_to:
        return vector
    if "CAMERA" in (source.convert_from, source.convert_to):
        raise Unsupported("camera space is left out", vector)
    if node.scope.graph.is_world:
        return vector
    is_inward, origin = source.convert_to == "OBJECT", read(Input.OBJECT_LOCATION) * (source.vector_type == "POINT")
    if source.vector_type == "NORMAL":
        return normalize(transformed(vector, Space.TRANSPOSED | Space.INVERSE * (not is_inward)))
    return transformed(vector - origin, Space.INVERSE) if is_inward else transformed(vector) + origin


def _normal(node: Node) -> Expr:
    direction = normalize(node.constant(node.node.outputs["Normal"]))
    return direction if node.output.name == "Normal" else dot(direction, normalize(node[0]))


NORMAL_NODES: dict[str, Translator] = {
    "BUMP": _bump,
    "DISPLACEMENT": _displacement,
    "NORMAL_MAP": _normal_map,
    "VECT_TRANSFORM": _vector_transform,
    "NORMAL": _normal,
}
