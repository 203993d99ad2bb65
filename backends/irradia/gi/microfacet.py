"""GGX microfacets, in a frame whose Z is the normal. `alpha` is the square of the roughness."""

from __future__ import annotations

from functools import cache
from itertools import pairwise

import numpy as np

from .arrays import Float, Table, UInt32, Vec2, Vec3, dr, unit
from .sampler import point

MIN_ALPHA = 5e-4  # stands in for a perfect mirror, so that no lobe is a special case
_SIDE, _SAMPLES = 32, 1024
_ROOTS = (0.2, 0.43, 0.78)  # of the head-on reflectance, for indices of 1.5, 2.5 and 8


def fresnel(cosine: Float, eta: Float) -> Float:
    """A dielectric's reflectance; `eta` is the far side's index over the near side's."""
    square = eta * eta - 1 + cosine * cosine
    g = dr.safe_sqrt(square)
    a = (g - cosine) / (g + cosine)
    b = (cosine * (g + cosine) - 1) / (cosine * (g - cosine) + 1)
    return dr.select(square > 0, 0.5 * a * a * (1 + b * b), 1)


def fresnel_rise(cosine: Float, eta: Float) -> Float:
    """The same curve, stretched to run from 0 head-on to 1 at grazing angles."""
    f0 = dr.square((eta - 1) / (eta + 1))
    return dr.clip((fresnel(cosine, eta) - f0) / (1 - f0), 0, 1)


def schlick_rise(cosine: Float) -> Float:
    return dr.clip(1 - cosine, 0, 1) ** 5


def distribution(half: Vec3, alpha: Float) -> Float:
    slope = (half.x * half.x + half.y * half.y) / alpha + half.z * half.z * alpha
    return dr.rcp(dr.pi * slope * slope)


def shadowing(cosine: Float, alpha: Float) -> Float:
    """Smith's lambda."""
    return 0.5 * (dr.sqrt(1 + alpha * alpha * dr.maximum(dr.rcp(cosine * cosine + 1e-12) - 1, 0)) - 1)


def visible_normal(view: Vec3, alpha: Float, u: Vec2) -> Vec3:
    """Samples the normals that `view` sees (Dupuy and Benyoub 2023)."""
    stretched = unit(Vec3(view.x * alpha, view.y * alpha, view.z))
    z = (1 - u.x) * (1 + stretched.z) - stretched.z
    sine, cosine = dr.sincos(dr.two_pi * u.y)
    radius = dr.safe_sqrt(1 - z * z)
    half = Vec3(radius * cosine, radius * sine, z) + stretched
    return unit(Vec3(half.x * alpha, half.y * alpha, dr.maximum(half.z, 1e-6)))


def reflect(view: Vec3, half: Vec3) -> Vec3:
    return 2 * dr.dot(view, half) * half - view


def refract(view: Vec3, half: Vec3, eta: Float) -> Vec3:
    cosine = dr.dot(view, half)
    return (cosine / eta - dr.safe_sqrt(1 - (1 - cosine * cosine) / (eta * eta))) * half - view / eta


@cache
def albedo_table() -> Table:
    """Single-scattering albedos, for `albedos`."""
    lane = dr.arange(UInt32, _SIDE * _SIDE * _SAMPLES)
    cell = lane // _SAMPLES
    alpha = dr.maximum(dr.square(Float(cell // _SIDE) / (_SIDE - 1)), MIN_ALPHA)
    cosine = dr.maximum(Float(cell % _SIDE) / (_SIDE - 1), 0.01)
    view = Vec3(dr.safe_sqrt(1 - cosine * cosine), 0, cosine)
    half = visible_normal(view, alpha, point(lane, UInt32(0)))
    facing, masked = dr.dot(view, half), 1 + shadowing(cosine, alpha)

    def escapes(height: Float) -> Float:
        return dr.select(height > 0, masked / (masked + shadowing(height, alpha)), 0)

    reflected = escapes(reflect(view, half).z)
    columns = [reflected, reflected * schlick_rise(facing)]
    for eta in (Float(1.5), Float(1 / 1.5)):
        columns.append(dr.lerp(escapes(-refract(view, half, eta).z), reflected, fresnel(facing, eta)))
    columns += [reflected * fresnel_rise(facing, Float((1 + root) / (1 - root))) for root in _ROOTS]
    dr.eval(columns)
    means = [dr.block_sum(column, _SAMPLES).numpy().reshape(_SIDE, _SIDE) / _SAMPLES for column in columns]
    total, metal, entering, leaving, *dielectric = means
    average = np.average(total, axis=1, weights=np.linspace(0, 1, _SIDE))[:, None] + 0 * total
    return Table(
        np.stack([total, average, metal / total, entering, leaving, *(dielectric / total)], -1).reshape(_SIDE**2, -1)
    )


def albedos(roughness: Float, cosine: Float, root: Float) -> list[Float]:
    """A white mirror's albedo and its average over all angles; the mean `schlick_rise`; the albedo of glass of
    index 1.5 on entering and on leaving; and the mean `fresnel_rise` of a dielectric that reflects `root`² head-on.
    """
    place = dr.clip(Vec2(cosine, roughness) * (_SIDE - 1), 0, _SIDE - 1.001)
    across, up = place - dr.floor(place)
    cell = UInt32(place.y) * _SIDE + UInt32(place.x)
    rows = [albedo_table().row(cell + offset) for offset in (0, 1, _SIDE, _SIDE + 1)]
    values = [dr.lerp(dr.lerp(a, b, across), dr.lerp(c, d, across), up) for a, b, c, d in zip(*rows, strict=True)]
    # Towards an index of 1 a layer fades out even at grazing angles, and a perfect mirror cannot rise.
    rise = values[5] * dr.minimum(dr.sqrt(root / _ROOTS[0]), 1)
    for (low, high), value in zip(pairwise((*_ROOTS, 0.95)), (*values[6:], 0), strict=True):
        rise = dr.lerp(rise, value, dr.clip((root - low) / (high - low), 0, 1))
    return [*values[:5], rise]
