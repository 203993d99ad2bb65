"""The one layered surface that every shader is lowered to, and Blender's shaders in its terms."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Generic, TypeVar

from .expression import ONE, ZERO, Expr, Value, apply, dot, lerp, lift, saturate, sqrt

T = TypeVar("T")


@dataclass
class Surface(Generic[T]):
    """Expressions in a shader, and arrays at the points that the renderer shades."""

    # Weights, which add up when shaders are mixed.
    diffuse: T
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
    multiscatter: T  # 1 to make up for the energy that single scattering loses
    normal: T  # in world space; zero for the mesh's own


Shader = Surface[Expr]
FIELDS = [field.name for field in fields(Surface)]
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
    alpha: Value = 1.0,
    emission: Value = 0.0,
    normal: Value = 0.0,
    multiscatter: bool = True,
) -> Shader:
    color, alpha, ior = lift(color), saturate(alpha), lift(ior)
    metal = alpha * saturate(metallic)
    glass = (alpha - metal) * saturate(transmission)
    base = alpha - metal - glass
    root_f0 = (ior - 1) / (ior + 1)
    return shader(
        diffuse=color * base,
        dielectric=base,
        metal=color * metal,
        metal_edge=metal,
        glass_reflection=glass,
        glass_refraction=sqrt(saturate(color)) * glass,
        transparent=1 - alpha,
        emission=alpha * emission,
        covered=1,
        dielectric_f0=root_f0 * root_f0 * 2 * specular_level * specular_tint,
        ior=ior,
        roughness=roughness,
        multiscatter=float(multiscatter),
        normal=normal,
    )


def scaled(surface: Shader, factor: Expr) -> Shader:
    return replace(surface, **{name: getattr(surface, name) * factor for name in WEIGHTS})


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
    return Surface(
        **{name: getattr(a, name) + getattr(b, name) for name in WEIGHTS},
        covered=average("covered", *diffuse),
        dielectric_f0=average("dielectric_f0", a.dielectric, b.dielectric),
        ior=average("ior", _glass(a), _glass(b)),
        roughness=average("roughness", *glossy),
        multiscatter=average("multiscatter", *glossy),
        normal=average("normal", diffuse[0] + glossy[0], diffuse[1] + glossy[1]),
    )
