"""Shader nodes, lowered to the one layered surface."""

from __future__ import annotations

from math import e

from irradia.scene.expression import ZERO, Expr, Input, apply, lerp, read, saturate, sqrt
from irradia.scene.surface import (
    FACETS,
    Shader,
    added,
    coated,
    faded,
    gloss,
    principled,
    scaled,
    shader,
    sheen_albedo,
    with_sheen,
)

from .graph import Node, Translator

_HAIR_DEPTH = 5.9  # at the usual radial roughness
# Inputs of the Principled BSDF that have no effect here, by what happens instead.
_LEFT_OUT = {
    "Subsurface Weight": "subsurface scattering is rendered as diffuse",
    "Anisotropic": "anisotropy is left out",
    "Anisotropy": "anisotropy is left out",
    "Diffuse Roughness": "diffuse roughness is left out",
    "Thin Film Thickness": "the thin film is left out",
    "Thin Wall": "Thin Wall is left out",
}


def _normal(node: Node) -> Expr:
    """Zero for the mesh's own, which costs no instruction."""
    return node.linked("Normal", node.scope.graph.normal) if "Normal" in node else ZERO


def _common(node: Node) -> dict:
    for name, message in _LEFT_OUT.items():
        if name in node and not node[name].equals(0):
            node.note(message)
    distribution = getattr(node.node, "distribution", "GGX")
    if distribution not in FACETS:
        node.note("Ashikhmin-Shirley is rendered as GGX")
    shape = {"roughness": node["Roughness"], "facets": FACETS.get(distribution, 0.0)}
    return shape | {"normal": _normal(node)}


def _principled(node: Node) -> Shader:
    base = principled(
        color=node["Base Color"],
        metallic=node["Metallic"],
        transmission=node["Transmission Weight"],
        ior=node["IOR"],
        specular_level=node["Specular IOR Level"],
        specular_tint=node["Specular Tint"],
        emission=node["Emission Color"] * node["Emission Strength"],
        **_common(node),
    )
    weight, roughness, ior, tint = (node[f"Coat {name}"] for name in ("Weight", "Roughness", "IOR", "Tint"))
    surface = coated(base, weight, roughness, ior, tint, node.normal("Coat Normal"))
    fibres = sheen_albedo(node["Sheen Roughness"], node.normal())
    return faded(with_sheen(surface, node["Sheen Tint"] * node["Sheen Weight"], fibres), node["Alpha"])


def _diffuse(node: Node) -> Shader:
    if node.node.type != "BSDF_DIFFUSE":
        node.note("it is rendered as a Diffuse BSDF")
    elif not node["Roughness"].equals(0):
        node.note(_LEFT_OUT["Diffuse Roughness"])
    return shader(diffuse=node["Color"], normal=_normal(node))


def _sheen(node: Node) -> Shader:
    if node.node.distribution != "MICROFIBER":
        node.note("Ashikhmin is rendered as Microfiber")
    return shader(diffuse=node["Color"] * sheen_albedo(node["Roughness"], node.normal()), normal=_normal(node))


def _hair(node: Node) -> Shader:
    """Takes the colour that a mass of such hair has (Chiang and others, 2016)."""
    node.note("it is rendered as a glossy surface of the hair's colour")
    if "Color" in node:
        return principled(node["Color"], 0.4)
    if "Melanin" in node:
        melanin = apply("logarithm", apply("maximum", 1 - node["Melanin"], 1e-4)) * -1
        absorption = lerp((0.506, 0.841, 1.653), (0.343, 0.733, 1.924), node["Melanin Redness"]) * melanin
    else:
        absorption = node["Absorption Coefficient"]
    return principled(apply("power", e, sqrt(absorption) * -_HAIR_DEPTH) * node.get("Tint", 1), 0.4)


def _metallic(node: Node) -> Shader:
    node.note("it is rendered as a Principled metal")
    return shader(metal=node["Base Color"] if "Base Color" in node else 0.8, metal_edge=1, **_common(node))


def _glass(node: Node) -> Shader:
    reflection = node["Color"] if node.node.type == "BSDF_GLASS" else ZERO
    return shader(glass_reflection=reflection, glass_refraction=node["Color"], ior=node["IOR"], **_common(node))


def _sum(node: Node, a: Shader, b: Shader) -> Shader:
    both_glossy = not (gloss(a).equals(0) or gloss(b).equals(0))
    if both_glossy and not (a.roughness.is_constant and a.roughness.data == b.roughness.data):
        node.note("its two glossy shaders share one averaged roughness")
    return added(a, b)


def _mix(node: Node) -> Shader:
    share = saturate(node[0])
    if share.equals(0) or share.equals(1):
        return node[1 + share.equals(1)]
    return _sum(node, scaled(node[1], 1 - share), scaled(node[2], share))


SHADER_NODES: dict[str, Translator] = {
    "BSDF_PRINCIPLED": _principled,
    "BSDF_GLOSSY": lambda node: shader(metal=node["Color"], metal_edge=node["Color"], **_common(node)),
    "BSDF_METALLIC": _metallic,
    "BSDF_GLASS": _glass,
    "BSDF_REFRACTION": _glass,
    "BSDF_TRANSPARENT": lambda node: shader(transparent=node["Color"]),
    "MIX_SHADER": _mix,
    "ADD_SHADER": lambda node: _sum(node, node[0], node[1]),
    **dict.fromkeys(("EMISSION", "BACKGROUND"), lambda node: shader(emission=node["Color"] * node["Strength"])),
    "BSDF_TRANSLUCENT": lambda node: shader(translucent=node["Color"], normal=_normal(node)),
    "BSDF_SHEEN": _sheen,
    "VOLUME_ABSORPTION": lambda node: shader(absorption=saturate(1 - node["Color"]) * node["Density"]),
    "HOLDOUT": lambda _: shader(holdout=read(Input.IS_CAMERA)),
    **dict.fromkeys(("BSDF_HAIR", "BSDF_HAIR_PRINCIPLED"), _hair),
    **dict.fromkeys(("BSDF_DIFFUSE", "SUBSURFACE_SCATTERING", "BSDF_TOON"), _diffuse),
}
