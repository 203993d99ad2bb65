"""Beckmann microfacets, which older files use for glass and gloss. The terms are those of `microfacet`."""

from __future__ import annotations

from .arrays import Float, Vec2, Vec3, dr, mi


def distribution(half: Vec3, alpha: Float) -> Float:
    spread = dr.maximum(dr.square(half.z * alpha), 1e-20)
    return dr.exp(-(half.x * half.x + half.y * half.y) / spread) / dr.maximum(dr.pi * spread * half.z * half.z, 1e-30)


def shadowing(cosine: Float, alpha: Float) -> Float:
    """By the rational fit of Walter and others (2007)."""
    a = dr.maximum(abs(cosine) * dr.rsqrt(dr.maximum(1 - cosine * cosine, 1e-12)) / alpha, 1e-6)
    return dr.select(a < 1.6, dr.maximum((1 + a * (0.396 * a - 1.259)) / (a * (3.535 + 2.181 * a)), 0), 0)


def visible_normal(view: Vec3, alpha: Float, u: Vec2) -> Vec3:
    return Vec3(mi.MicrofacetDistribution(mi.MicrofacetType.Beckmann, alpha, alpha, True).sample(view, u)[0])
