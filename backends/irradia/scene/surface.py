"""The one layered surface that every shader is lowered to, and Blender's shaders in its terms."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from math import e
from typing import Generic, TypeVar

from .expression import ONE, ZERO, Expr, Input, Value, apply, combine, dot, lerp, lift, read, saturate, split, sqrt

T = TypeVar("T")
FACETS = {"BECKMANN": -1.0, "GGX": 0.0, "MULTI_GGX": 1.0}  # the last makes up for what single scattering loses


@dataclass
class Surface(Generic[T]):
    """Expressions in a shader, and arrays at the points that the renderer shades."""

    # Weights, which add up when shaders are mixed.
    diffuse: T
    translucent: T
    coat: T  # a second specular layer; what lies under it is already dimmed
    holdout: T
    absorption: T  # per metre, of the medium that the surface encloses
    dielectric: T  # the specular layer above the diffuse one
    metal: T  # reflectance head-on
    metal_edge: T  # reflectance at grazing angles
    glass_reflection: T
    glass_refraction: T
    transparent: T
    emission: T
    # Shapes of the lobes, which are averaged.
    covered: T  # the share of `diffuse` that lies under the specular layer
    dielectric_f0: T
    ior: T  # of the glass
    roughness: T
    facets: T  # one of FACETS
    normal: T  # in world space; zero for the mesh's own
    coat_shape: T  # its roughness and its index of refraction
    coat_normal: T


Shader = Surface[Expr]
FIELDS = [field.name for field in fields(Surface)]
NORMALS = ("normal", "coat_normal")
WEIGHTS = FIELDS[: FIELDS.index("covered")]


def shader(**values: Value) -> Shader:
    """A surface with the given fields, and black otherwise."""
    defaults = dict.fromkeys(FIELDS, ZERO) | {"ior": lift(1.5), "roughness": ONE}
    return Surface(**(defaults | {name: lift(value) for name, value in values.items()}))


def principled(
    color: Value,
    roughness: Value = 0.5,
    metallic: Value = 0.0,
    transmission: Value = 0.0,
    ior: Value = 1.5,
    specular_level: Value = 0.5,
    specular_tint: Value = 1.0,
    emission: Value = 0.0,
    normal: Value = 0.0,
    facets: float = FACETS["MULTI_GGX"],
) -> Shader:
    color, ior, metal = lift(color), lift(ior), saturate(metallic)
    glass = (1 - metal) * saturate(transmission)
    base = 1 - metal - glass
    root_f0 = (ior - 1) / (ior + 1)
    return shader(
        diffuse=color * base,
        dielectric=base,
        metal=color * metal,
        metal_edge=metal,
        glass_reflection=glass,
        glass_refraction=sqrt(saturate(color)) * glass,
        emission=emission,
        covered=1,
        dielectric_f0=root_f0 * root_f0 * 2 * specular_level * specular_tint,
        ior=ior,
        roughness=roughness,
        facets=facets,
        normal=normal,
    )


def scaled(surface: Shader, factor: Expr) -> Shader:
    return replace(surface, **{name: getattr(surface, name) * factor for name in WEIGHTS})


def coated(surface: Shader, weight: Expr, roughness: Expr, ior: Expr, tint: Expr, normal: Expr) -> Shader:
    """Under a layer of varnish. `normal` is the layer's."""
    if weight.equals(0):
        return surface
    weight, ior, roughness = apply("maximum", weight, 0), apply("maximum", ior, 1), saturate(roughness)
    cosine = saturate(dot(normal, read(Input.INCOMING)))
    reflected = apply("fresnel", lerp(cosine, 0.8, roughness * roughness * 0.8), ior)
    depth = ONE / sqrt(1 - (1 - cosine * cosine) / (ior * ior))
    passing = saturate(1 - reflected * weight) * (1 if tint.equals(1) else lerp(1, apply("power", tint, depth), weight))
    layer = {"coat": weight, "coat_shape": combine(roughness, ior, 0), "coat_normal": normal}
    return replace(scaled(surface, passing), **layer)


def sheen_albedo(roughness: Expr, normal: Expr) -> Expr:
    """Fitted to Cycles' Sheen BSDF under an even sky."""
    roughness, cosine = saturate(roughness), saturate(dot(normal, read(Input.INCOMING)))
    fading = cosine * (lift(3.116) / (roughness + 0.024) - 2.4 + cosine * 0.105)
    return (1.053 - roughness * 0.343) * apply("power", 1 / e, fading)


def with_sheen(surface: Shader, color: Expr, albedo: Expr) -> Shader:
    """Under a layer of fibres, whose light is scattered as if it were diffuse."""
    if color.equals(0):
        return surface
    red, green, blue = split(color)
    passing = saturate(1 - albedo * apply("maximum", red, apply("maximum", green, blue)))
    return added(scaled(surface, passing), shader(diffuse=color * albedo))


def faded(surface: Shader, alpha: Value) -> Shader:
    return replace(scaled(surface, saturate(alpha)), transparent=1 - saturate(alpha))


def held_out(surface: Shader) -> Shader:
    """A hole in the picture for the camera, and itself for every other ray."""
    seen = read(Input.IS_CAMERA)
    hole = seen * (1 - _mean(surface.transparent))
    return replace(
        scaled(surface, 1 - seen), transparent=surface.transparent, absorption=surface.absorption, holdout=hole
    )


def _mean(color: Expr) -> Expr:
    return dot(color, 1 / 3)


def _glass(surface: Shader) -> Expr:
    return _mean(apply("maximum", surface.glass_reflection, surface.glass_refraction))


def gloss(surface: Shader) -> Expr:
    """Roughly how much light the surface's microfacet lobes carry."""
    return surface.dielectric * 0.1 + _mean(surface.metal_edge) + _glass(surface)


def added(a: Shader, b: Shader) -> Shader:
    def average(name: str, weight_a: Expr, weight_b: Expr) -> Expr:
        first, second = getattr(a, name), getattr(b, name)
        if weight_b.equals(0) or (first.is_constant and first.data == second.data):
            return first
        return second if weight_a.equals(0) else lerp(first, second, weight_b / (weight_a + weight_b))

    diffuse, glossy = (_mean(a.diffuse), _mean(b.diffuse)), (gloss(a), gloss(b))
    lit = [diffuse[i] + glossy[i] + _mean(each.translucent) for i, each in enumerate((a, b))]
    return Surface(
        **{name: getattr(a, name) + getattr(b, name) for name in WEIGHTS},
        covered=average("covered", *diffuse),
        dielectric_f0=average("dielectric_f0", a.dielectric, b.dielectric),
        ior=average("ior", _glass(a), _glass(b)),
        roughness=average("roughness", *glossy),
        facets=average("facets", *glossy),
        normal=average("normal", *lit),
        coat_shape=average("coat_shape", a.coat, b.coat),
        coat_normal=average("coat_normal", a.coat, b.coat),
    )
