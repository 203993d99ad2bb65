"""Nodes that read the surface point, the ray, or an image."""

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
    normalize,
    panorama,
    read,
    saturate,
    texture,
)

from .graph import Node, Translator, Unsupported
from .images import has_own_alpha
from .math_nodes import less, mapped, maximum, minimum
from .meshes import COLOR, GENERATED, NAMED, TANGENT, UV

_MISSING_IMAGE = lift((1, 0, 1))
_EXTENSIONS = {"REPEAT": 0, "EXTEND": Lookup.EXTEND, "CLIP": Lookup.CLIP, "MIRROR": Lookup.MIRROR}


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


def _image(node: Node) -> Expr:
    source, wants_alpha = node.node, node.output.name == "Alpha"
    if not source.image:
        return ONE if wants_alpha else _MISSING_IMAGE
    try:
        image = node.scope.graph.load_image(source.image)
    except IrradiaError as error:
        node.note(str(error))
        return ONE if wants_alpha else _MISSING_IMAGE
    if source.image.source in ("TILED", "SEQUENCE", "MOVIE"):
        node.note("only one tile or frame of its image is used")
    if source.interpolation in ("Cubic", "Smart"):
        node.note("its interpolation is rendered as Linear")
    flags = Lookup.NEAREST * (source.interpolation == "Closest") | Lookup.ALPHA * wants_alpha
    if source.type == "TEX_ENVIRONMENT":
        value = panorama(image, _placed(node, node.linked("Vector", read(Input.POSITION))), flags)
    else:
        # Cycles restores the colour under the alpha only where the material uses that alpha.
        flags |= Lookup.UNPREMULTIPLY * (source.outputs["Alpha"].is_linked and has_own_alpha(source.image))
        uv = node.linked("Vector", ZERO if node.scope.graph.is_world else attribute(UV))
        value = texture(image, _placed(node, uv), flags | _EXTENSIONS[source.extension])
    if source.projection not in ("FLAT", "EQUIRECTANGULAR"):
        raise Unsupported(f"its {source.projection.replace('_', ' ').title()} projection is left out", value)
    return value


def _placed(node: Node, vector: Expr) -> Expr:
    """Applies the mapping that a texture node keeps in the sidebar."""
    own = node.node.texture_mapping
    return mapped(own.vector_type, vector, *(lift(tuple(part)) for part in (own.translation, own.rotation, own.scale)))


def _normal_map(node: Node) -> Expr:
    color, strength, space = node["Color"], maximum(node["Strength"], 0), node.node.space
    if getattr(node.node, "convention", "OPENGL") == "DIRECTX":
        color = color * (1, -1, 1) + (0, 1, 0)
    if space == "TANGENT":
        return apply("normal_map", color, attribute(TANGENT + node.node.uv_map), strength)
    if "OBJECT" in space:
        node.note("its object space is taken as world space")
    normal = normalize((color * 2 - 1) * ((1, -1, -1) if "BLENDER" in space else 1))
    return normalize(lerp(read(Input.NORMAL), normal * (1 - read(Input.BACKFACING) * 2), strength))


def _bump(node: Node) -> Expr:
    raise Unsupported("bump is left out", node.linked("Normal", read(Input.NORMAL)))


def _fresnel(node: Node) -> Expr:
    cosine = dot(node.linked("Normal", read(Input.NORMAL)), read(Input.INCOMING))
    if node.output.name == "Facing":
        blend = minimum(saturate(node["Blend"]), 1 - 1e-5)
        exponent = lerp(lift(0.5) / (1 - blend), blend * 2, less(blend, 0.5))
        return 1 - apply("power", absolute(cosine), exponent)
    eta = node["IOR"] if node.node.type == "FRESNEL" else ONE / maximum(1 - node["Blend"], 1e-5)
    eta = maximum(eta, 1e-5)
    return apply("fresnel", cosine, lerp(eta, ONE / eta, read(Input.BACKFACING)))


def _constant(node: Node) -> Expr:
    value = node.output.default_value
    return lift(value if isinstance(value, float) else tuple(value))


INPUT_NODES: dict[str, Translator] = {
    "TEX_COORD": _coordinates,
    "NEW_GEOMETRY": _geometry,
    "LIGHT_PATH": _light_path,
    "UVMAP": lambda node: attribute(UV + node.node.uv_map),
    "VERTEX_COLOR": lambda node: _stored(node, COLOR + node.node.layer_name),
    "ATTRIBUTE": _attribute,
    "NORMAL_MAP": _normal_map,
    "BUMP": _bump,
    **dict.fromkeys(("TEX_IMAGE", "TEX_ENVIRONMENT"), _image),
    **dict.fromkeys(("FRESNEL", "LAYER_WEIGHT"), _fresnel),
    **dict.fromkeys(("VALUE", "RGB"), _constant),
}
