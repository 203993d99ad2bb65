"""Nodes that read the surface point, the ray or the object."""

from __future__ import annotations

from irradia.errors import IrradiaError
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
    read,
    saturate,
    split,
)

from .graph import Node, Translator, Unsupported
from .ies import read_profile
from .math_nodes import less, maximum, minimum
from .meshes import COLOR, GENERATED, NAMED, STRAND, UV


def _pick(node: Node, outputs: dict[str, Expr], fallback: Expr = ZERO) -> Expr:
    if node.output.name not in outputs:
        raise Unsupported(f"its {node.output.name} output is left out", fallback)
    return outputs[node.output.name]


def _coordinates(node: Node) -> Expr:
    if node.node.object and node.output.name == "Object":
        rows = node.node.object.matrix_world.inverted_safe()
        return combine(*(dot(read(Input.POSITION), row[:3]) + row[3] for row in rows[:3]))
    if node.scope.graph.is_world:
        direction = read(Input.POSITION)
        return _pick(node, {"Generated": direction, "Object": direction, "Normal": direction * -1, "UV": ZERO})
    incoming, normal = read(Input.INCOMING), read(Input.NORMAL)
    outputs = {
        "UV": attribute(UV),
        "Generated": attribute(GENERATED),
        "Object": read(Input.OBJECT_POSITION),
        "Normal": read(Input.OBJECT_NORMAL) * (1 - read(Input.BACKFACING) * 2),
        "Reflection": normal * dot(normal, incoming) * 2 - incoming,
    }
    return _pick(node, outputs)


def _geometry(node: Node) -> Expr:
    names = ("Position", "Normal", "True Normal", "Incoming", "Backfacing")
    outputs = {name: read(Input[name.upper().replace(" ", "_")]) for name in names}
    if node.scope.graph.is_world:
        outputs["Normal"] = outputs["Incoming"]
    return _pick(node, outputs, lift(0.5))


def _light_path(node: Node) -> Expr:
    kinds = ("Camera", "Shadow", "Diffuse", "Glossy", "Singular", "Transmission")
    outputs = {f"Is {kind} Ray": read(Input[f"IS_{kind.upper()}"]) for kind in kinds}
    outputs["Is Reflection Ray"] = read(Input.IS_DIFFUSE) + read(Input.IS_GLOSSY)
    return _pick(node, outputs | {"Ray Length": read(Input.RAY_LENGTH), "Ray Depth": read(Input.RAY_DEPTH)})


def _stored(node: Node, name: str) -> Expr:
    value = attribute(name, Lookup.ALPHA if node.output.name == "Alpha" else 0)
    return dot(value, 1 / 3) if node.output.identifier == "Fac" else value


def _attribute(node: Node) -> Expr:
    if node.node.attribute_type != "GEOMETRY":
        raise Unsupported("only geometry attributes are read", ZERO)
    return _stored(node, NAMED + node.node.attribute_name)


def _object_info(node: Node) -> Expr:
    alpha, index, random = split(read(Input.OBJECT_NUMBERS))
    outputs = {"Location": read(Input.OBJECT_LOCATION), "Color": read(Input.OBJECT_COLOR), "Alpha": alpha}
    outputs |= {"Object Index": index, "Material Index": lift(node.scope.graph.pass_index), "Random": random}
    return _pick(node, outputs)


def _curves_info(node: Node) -> Expr:
    intercept, random, length = split(attribute(STRAND))
    return _pick(node, {"Is Strand": less(0, length), "Intercept": intercept, "Random": random, "Length": length})


def _falloff(node: Node) -> Expr:
    if node.output.name != "Quadratic" or not node["Smooth"].equals(0):
        raise Unsupported("Linear, Constant and Smooth are rendered as plain Quadratic", node["Strength"])
    return node["Strength"]


def _ies(node: Node) -> Expr:
    profiles = node.scope.graph.profiles
    if profiles is None or profiles or node.linked("Vector", ZERO) is not ZERO:
        raise Unsupported("it is read only once in a point or spot lamp, with no Vector", node["Strength"])
    try:
        profiles.append(read_profile(node.node))
    except IrradiaError as error:
        node.note(str(error))
    return node["Strength"]


def _fresnel(node: Node) -> Expr:
    cosine = dot(node.normal(), read(Input.INCOMING))
    if node.output.name == "Facing":
        blend = minimum(saturate(node["Blend"]), 1 - 1e-5)
        exponent = lerp(lift(0.5) / (1 - blend), blend * 2, less(blend, 0.5))
        return 1 - apply("power", absolute(cosine), exponent)
    eta = node["IOR"] if node.node.type == "FRESNEL" else ONE / maximum(1 - node["Blend"], 1e-5)
    eta = maximum(eta, 1e-5)
    return apply("fresnel", cosine, lerp(eta, ONE / eta, read(Input.BACKFACING)))


INPUT_NODES: dict[str, Translator] = {
    "TEX_COORD": _coordinates,
    "NEW_GEOMETRY": _geometry,
    "LIGHT_PATH": _light_path,
    "UVMAP": lambda node: attribute(UV + node.node.uv_map),
    "VERTEX_COLOR": lambda node: _stored(node, COLOR + node.node.layer_name),
    "ATTRIBUTE": _attribute,
    "OBJECT_INFO": _object_info,
    "HAIR_INFO": _curves_info,
    "LIGHT_FALLOFF": _falloff,
    "TEX_IES": _ies,
    **dict.fromkeys(("FRESNEL", "LAYER_WEIGHT"), _fresnel),
    **dict.fromkeys(("VALUE", "RGB"), lambda node: node.constant(node.output)),
}
