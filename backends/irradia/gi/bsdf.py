"""Scattering at a `Surface`: Cycles' diffuse, translucent, specular, coat, metal, glass and transparent lobes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from ..scene.data import Ray
from ..scene.surface import Surface
from . import beckmann
from . import microfacet as ggx
from .arrays import Float, UInt32, Vec2, Vec3, dr, frame, from_frame, grey, mi, to_frame, unit, when
from .beacons import Beacons
from .geometry import Point
from .materials import SINGULAR

SINGULAR_ALPHA = 2 * ggx.MIN_ALPHA
SINGULAR_PDF = 1e12


@dataclass
class Response:
    """The BSDF times the cosine, for one direction."""

    diffuse: Vec3
    specular: Vec3  # all microfacet lobes
    pdf: Float


def _facing(normal: Vec3, view: Vec3) -> Vec3:
    """An interpolated or mapped normal can face away from the viewer."""
    return unit(normal + view * dr.maximum(0.01 - dr.dot(normal, view), 0))


class _Coat:
    """A clear reflecting lobe, with a normal of its own. Directions are in world space."""

    def __init__(self, surface: Surface[Vec3], view: Vec3, blur: Float, caustics: Float) -> None:
        self._weight, self._eta = dr.maximum(surface.coat.x, 0) * caustics, dr.maximum(surface.coat_shape.y, 1)
        self._view, self._normal = view, surface.coat_normal
        self.alpha = dr.maximum(dr.maximum(dr.square(surface.coat_shape.x), blur), ggx.MIN_ALPHA)
        self.albedo = self._weight * ggx.fresnel(abs(dr.dot(view, self._normal)), self._eta)

    def _frame(self) -> tuple[tuple[Vec3, Vec3, Vec3], Vec3]:
        """And the view within it."""
        basis = frame(_facing(self._normal, self._view))
        return basis, to_frame(basis, self._view)

    def respond(self, direction: Vec3) -> tuple[Float, Float]:
        """The BSDF times the cosine, and the pdf."""
        basis, view = self._frame()
        light = to_frame(basis, direction)
        half, masked = unit(view + light), 1 + ggx.shadowing(view.z, self.alpha)
        density = dr.select(light.z > 0, ggx.distribution(half, self.alpha) / (4 * view.z * masked), 0)
        unshadowed = masked / (masked + ggx.shadowing(light.z, self.alpha))
        return self._weight * ggx.fresnel(dr.dot(view, half), self._eta) * density * unshadowed, density

    def sample(self, u: Vec2) -> Vec3:
        basis, view = self._frame()
        return from_frame(basis, ggx.reflect(view, ggx.visible_normal(view, self.alpha, u)))


class Bsdf:
    def __init__(self, surface: Surface[Vec3], point: Point, view: Vec3, blur: Float, caustics: Vec2) -> None:
        """`view` points back along the ray. `blur` is the least alpha, from Filter Glossy.

        `caustics` holds factors, 0 or 1, for the reflecting and the refracting microfacet lobes.
        """
        normal = _facing(surface.normal, view)
        self.normal, self._true_normal, self._position = normal, point.normal, point.position
        self._frame = frame(normal)
        self._view = self._local(view)
        self.roughness = dr.clip(surface.roughness.x, 0, 1)
        self._alpha = dr.maximum(dr.maximum(dr.square(self.roughness), blur), ggx.MIN_ALPHA)
        self._is_beckmann = surface.facets.x < -0.5
        self._masked = 1 + self._facets("shadowing", self._view.z)
        f0 = dr.clip(surface.dielectric_f0, 0, 0.99)
        root = dr.sqrt(dr.max(f0))
        white, average, metal_rise, entering, leaving, rise = ggx.albedos(self.roughness, self._view.z, root)
        multiscatter = dr.maximum(surface.facets.x, 0)

        def compensation(mean_fresnel: Vec3) -> Vec3:
            """Kulla and Conty's factor for the light that bounces more than once."""
            repeated = mean_fresnel * average / (1 - mean_fresnel * (1 - average))
            return 1 + multiscatter * repeated * (1 / white - 1)

        self._layer_eta = dr.maximum((1 + root) / (1 - root), 1.0001)
        present = dr.select(root > 0, caustics.x, 0)
        layer = surface.dielectric * present * compensation(dr.lerp(f0, 1, 0.055))
        self._layer_f0, self._layer_rise = layer * f0, layer * (1 - f0)
        edge = dr.maximum(surface.metal_edge, 0)
        tint = dr.clip(surface.metal / dr.maximum(edge, 1e-9), 0, 1)
        metal = edge * caustics.x * compensation(dr.lerp(tint, 1, 1 / 21))
        self._metal_f0, self._metal_rise = metal * tint, metal * (1 - tint)
        mirror = (self._layer_f0 + self._layer_rise * rise + self._metal_f0 + self._metal_rise * metal_rise) * white
        hidden = present * surface.covered.x * dr.lerp(dr.max(f0), 1, rise)
        # No channel is quite black, or the decoder could not divide the albedo out of the light.
        self._diffuse = dr.maximum(surface.diffuse, dr.maximum(1e-4 * dr.max(surface.diffuse), 0)) * (1 - hidden)
        self._translucent = dr.maximum(surface.translucent, dr.maximum(1e-4 * dr.max(surface.translucent), 0))
        self.diffuse_albedo = self._diffuse + self._translucent
        self._passing = grey(self._translucent) / dr.maximum(grey(self.diffuse_albedo), 1e-20)

        self._coat = _Coat(surface, view, blur, caustics.x)
        mirror += self._coat.albedo
        self._coated = self._coat.albedo / dr.maximum(grey(mirror), 1e-20)

        ior = dr.maximum(surface.ior.x, 1e-3)
        ior = dr.select(abs(ior - 1) < 1e-3, 1.001, ior)
        self._eta = dr.select(point.backfacing, dr.rcp(ior), ior)
        self._reflects = dr.max(surface.glass_reflection) > 0
        reflection = dr.maximum(surface.glass_reflection, 0) * caustics.x
        refraction = dr.maximum(surface.glass_refraction, 0) * caustics.y
        gain = dr.lerp(1, dr.rcp(dr.select(self._eta > 1, entering, leaving)), multiscatter)
        self._glass_reflection, self._glass_refraction = reflection * gain, refraction * gain
        glass = dr.lerp(refraction, reflection, self._reflected(self._view.z))
        self.transparent = dr.maximum(surface.transparent, 0)
        self.specular_albedo = mirror + glass + self.transparent

        # Reflections vary more than diffuse light, so they get more than their share of rays.
        self._has_glass = dr.max(reflection + refraction) > 0
        glass_share = grey(dr.maximum(reflection, refraction))
        shares = [grey(self.diffuse_albedo), 1.5 * grey(mirror), glass_share, grey(self.transparent)]
        self.scatters = sum(shares) > 1e-6
        self._shares = [share / dr.maximum(sum(shares), 1e-6) for share in shares]

    def _facets(self, term: str, first: Any, *rest: Any) -> Any:
        """A function that both distributions have."""
        branches = (partial(getattr(kind, term), first, self._alpha, *rest) for kind in (beckmann, ggx))
        return dr.if_stmt((), self._is_beckmann, *branches, mode="symbolic")

    def _reflected(self, cosine: Float) -> Float:
        """The share that glass does not refract. A Refraction BSDF passes all that can pass."""
        share = ggx.fresnel(cosine, self._eta)
        return dr.select(self._reflects, share, dr.floor(share))

    def _local(self, direction: Vec3) -> Vec3:
        return to_frame(self._frame, direction)

    def respond(self, direction: Vec3, to_light: bool = False) -> Response:
        """With `to_light`, mirror-like lobes are left out: only their own rays can find a light."""
        view, light, alpha = self._view, self._local(direction), self._alpha
        side = dr.dot(direction, self._true_normal)
        above, below = (light.z > 0) & (side > 0), (light.z < 0) & (side < 0)
        front, back = dr.select(above, light.z * dr.inv_pi, 0), dr.select(below, -light.z * dr.inv_pi, 0)
        unshadowed = self._masked / (self._masked + self._facets("shadowing", light.z))

        half = unit(view + light)
        facing = dr.dot(view, half)
        density = dr.select(above, self._facets("distribution", half) / (4 * view.z * self._masked), 0)
        color = self._layer_f0 + self._layer_rise * ggx.fresnel_rise(facing, self._layer_eta)
        color += self._metal_f0 + self._metal_rise * ggx.schlick_rise(facing)

        def glass() -> tuple[Vec3, Float]:
            reflected = density * self._reflected(facing)
            between = view + light * self._eta
            inner = dr.mulsign(unit(between), between.z)
            outside, inside = dr.dot(view, inner), -dr.dot(light, inner)
            refracted = self._facets("distribution", inner) * outside * inside * dr.square(self._eta)
            refracted *= (1 - self._reflected(outside)) / (dr.squared_norm(between) * view.z * self._masked)
            refracted = dr.select(below & (outside > 0) & (inside > 0), refracted, 0)
            return self._glass_reflection * reflected + self._glass_refraction * refracted, reflected + refracted

        glass_value, glass_density = when(self._has_glass, glass, (Vec3(0), Float(0)))
        counts = dr.select(alpha > SINGULAR_ALPHA, Float(1), 0) if to_light else 1
        coat = self._coat
        is_coated = (coat.albedo > 0) & (side > 0) & ((coat.alpha > SINGULAR_ALPHA) | (not to_light))
        coat_value, coat_density = when(is_coated, lambda: coat.respond(direction), (Float(0), Float(0)))
        pdf = self._shares[0] * dr.lerp(front, back, self._passing) + self._shares[2] * glass_density * counts
        pdf += self._shares[1] * dr.lerp(density * counts, coat_density, self._coated)
        specular = (color * density + glass_value) * (unshadowed * counts) + coat_value
        return Response(self._diffuse * front + self._translucent * back, specular, pdf)

    def sample(self, u: Vec2, fresnel_u: Float, beacons: Beacons) -> tuple[Vec3, Response, UInt32, Float]:
        """A direction; the response divided by the pdf; the new ray's kind, 0 if it passes through; and how
        many times likelier the beacons made it.
        """
        diffuse, mirror, glass, clear = self._shares
        is_diffuse = u.x < diffuse
        is_mirror = ~is_diffuse & (u.x < diffuse + mirror)
        is_clear = (u.x >= 1 - clear) & (clear > 0)
        is_glass = ~(is_diffuse | is_mirror | is_clear)
        start = dr.select(is_diffuse, 0, dr.select(is_mirror, diffuse, diffuse + mirror))
        share = dr.select(is_diffuse, diffuse, dr.select(is_mirror, mirror, glass))
        u = Vec2(dr.clip((u.x - start) / dr.maximum(share, 1e-9), 0, 0.999999), u.y)

        half = self._facets("visible_normal", self._view, u)
        refracts = is_glass & (fresnel_u >= self._reflected(dr.dot(self._view, half)))
        local = dr.select(refracts, ggx.refract(self._view, half, self._eta), ggx.reflect(self._view, half))
        is_coat, passes = is_mirror & (fresnel_u < self._coated), is_diffuse & (fresnel_u < self._passing)
        local = dr.select(is_diffuse, self._local(beacons.sample(self._position, self.normal, u)), local)
        local = when(is_coat, lambda: self._local(self._coat.sample(u)), local)
        local = when(passes, lambda: -Vec3(mi.warp.square_to_cosine_hemisphere(u)), local)
        refracts |= passes
        direction = unit(from_frame(self._frame, dr.select(is_clear, -self._view, local)))

        response = self.respond(direction)
        valid = (response.pdf > 0) & ((local.z < 0) == refracts)
        # The pdf that is returned leaves the beacons out, as do the weights of shadow rays.
        steered = beacons.pdf(self._position, self.normal, direction) - dr.maximum(local.z, 0) * dr.inv_pi
        steered *= dr.select(refracts, 0, diffuse * (1 - self._passing))
        scale = dr.select(valid & ~is_clear, dr.rcp(response.pdf + steered), 0)
        steering = dr.select(scale > 0, dr.rcp(scale * response.pdf), 1)
        specular = dr.select(is_clear, self.transparent / clear, response.specular * scale)
        singular = ~is_diffuse & (dr.select(is_coat, self._coat.alpha, self._alpha) <= SINGULAR_ALPHA)
        kind = dr.select(is_diffuse, UInt32(int(Ray.DIFFUSE)), int(Ray.GLOSSY))
        kind = dr.select(refracts, int(Ray.TRANSMISSION), kind) | dr.select(singular, UInt32(SINGULAR), 0)
        weights = Response(response.diffuse * scale, specular, dr.select(singular, SINGULAR_PDF, response.pdf))
        return direction, weights, dr.select(is_clear, 0, kind), steering
