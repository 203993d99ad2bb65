"""Random materials and skies for generated scenes."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from ...scene.data import Array, Image, Material, Rgb
from ...scene.expression import Expr, Input, combine, dot, lerp, lift, normalize, panorama, read, texture
from ...scene.program import compile_shader
from ...scene.surface import added, coated, faded, principled, shader

_SIDE = 128


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def color(random: Generator, low: float = 0.03, high: float = 0.9, saturation: float = 0.9) -> Rgb:
    red, green, blue = random.uniform(low, high) * (1 - saturation * random.random() ** 2 * random.random(3))
    return float(red), float(green), float(blue)


def _noise(random: Generator, shape: tuple[int, int] = (_SIDE, _SIDE)) -> Array:
    stretch = np.array([1, random.choice([1, 1, 8])])
    octaves = [gaussian_filter(random.normal(size=shape), size * stretch, mode="wrap") for size in (0.6, 2, 7)]
    total = sum(octave / octave.std() * random.random() for octave in octaves)
    return np.clip(0.5 + 0.3 * total, 0, 1)


def _pattern(random: Generator) -> Array:
    """Noise, blotches, or tiles and planks with joints."""
    noise, kind = _noise(random), random.integers(3)
    if kind < 2:
        return noise if kind else np.clip((noise - 0.5) * 8 + 0.5, 0, 1)
    rows, columns = 2 ** random.integers(1, 5, 2)
    y, x = np.mgrid[:_SIDE, :_SIDE] / _SIDE
    x = (x + np.floor(y * rows) * random.choice([0, 0.5 / columns])) % 1
    shade = random.random((rows, columns))[(y * rows).astype(int), (x * columns).astype(int)]
    return (0.6 * shade + 0.4 * noise) * ((y * rows % 1 > 0.07) & (x * columns % 1 > 0.04))


def _projected(channels: list[Array], per_metre: float) -> Expr:
    """Projected askew through the world, so that it needs no UVs and marks every face."""
    pixels = np.dstack([*(channels * 3)[:3], np.ones(channels[0].shape)])
    u, v = (dot(read(Input.POSITION), (np.array(axis) * per_metre).tolist()) for axis in ((1, 0.6, 0), (0, -0.5, 1)))
    return texture(Image((pixels * 255).astype(np.uint8)), combine(u, v, 0))


def opaque(random: Generator, pale: bool = False) -> Material:
    base: Expr | Rgb = color(random, 0.45, 0.9, 0.5) if pale else color(random)
    roughness: Expr | float = random.uniform(0.35, 1) if random.random() < 0.65 else random.uniform(0.03, 0.4)
    metallic: Expr | float = float(not pale and random.random() < 0.17)
    normal: Expr | float = 0.0
    if metallic:
        base, roughness = color(random, 0.3, 0.95), random.choice([0, *random.uniform(0.03, 0.6, 3)]).item()
    if random.random() < (0.3 if pale else 0.5):
        values, per_metre = _pattern(random), log_uniform(random, 0.3, 4)
        pattern = _projected([values], per_metre)
        base = lerp(color(random, 0.02, 0.6), base, pattern)
        if random.random() < 0.4:
            roughness = lerp(random.uniform(0.2, 0.9), roughness, pattern)
            metallic = pattern * metallic
        if random.random() < 0.3:
            slopes = [np.clip(0.5 + 2 * slope, 0, 1) for slope in np.gradient(values)]
            normal = normalize(read(Input.NORMAL) + (_projected(slopes, per_metre) - 0.5) * random.uniform(0.2, 1.2))
    level = 0.0 if random.random() < 0.25 else 0.5
    ior = 1.5 if random.random() < 0.93 else log_uniform(random, 2, 10)
    return compile_shader(principled(base, roughness, metallic, ior=ior, specular_level=level, normal=normal))


def patterned(random: Generator, pale: bool = False) -> Material:
    """Mostly with detail at every scale, as real surfaces have: overlapping patches of colour, and grain."""
    if random.random() < 0.25:
        return opaque(random, pale)
    side, base = 4 * _SIDE, np.array(color(random, 0.3 if pale else 0.1))
    pixels, variety = np.tile(base, (side, side, 1)), random.random() ** 2
    for size in np.sort(2.5 / random.uniform(0.015, 1, int(log_uniform(random, 30, 4000))) ** 0.9)[::-1]:
        (x, y), (wide, high) = random.integers(side, size=2), (size * random.uniform(0.4, 2, 2)).astype(int) + 1
        pixels[y : y + high, x : x + wide] = (base + variety * (color(random) - base)) * random.uniform(0.6, 1.2)
    pixels *= 1 + random.uniform(0.1, 1.3) * (_noise(random, (side, side))[..., None] - 0.5)
    channels = list(np.moveaxis(pixels.clip(0, 0.95), 2, 0))
    return compile_shader(principled(_projected(channels, log_uniform(random, 0.15, 0.7)), random.uniform(0.3, 1)))


def finished(random: Generator, pale: bool = False) -> Material:
    """As products are: varnished, dark and polished, brushed, of plain plastic, or thin enough to let light through."""
    base, kind, own = color(random, 0.45 if pale else 0.1), random.integers(6), read(Input.NORMAL)
    grain = _projected([_noise(random) for _ in range(3)], log_uniform(random, 0.5, 12))
    rough = normalize(own + (grain - 0.5) * log_uniform(random, 0.1, 1.5))
    if kind == 0:
        under = principled(base, random.uniform(0.3, 0.7), float(random.random() < 0.4), normal=rough)
        surface = coated(under, lift(1), lift(random.uniform(0, 0.15)), lift(1.5), lift(1), own)
    elif kind == 1 and not pale:
        surface = principled(color(random, 0.002, 0.06), log_uniform(random, 0.02, 0.4))
    elif kind == 2 and not pale:
        worn = _projected([_pattern(random)], log_uniform(random, 0.3, 3))
        surface = principled(
            lerp(base, color(random), worn), lerp(0.2, 0.6, worn), random.random() ** 0.3, normal=rough
        )
    elif kind == 3:
        surface = added(
            principled(np.multiply(base, 0.6).tolist()), shader(translucent=np.multiply(base, 0.4).tolist())
        )
    else:
        surface = principled(color(random, 0.6, 0.9, 0.3 if pale else 1), random.uniform(0.15, 0.6))
    return compile_shader(surface)


def glass(random: Generator) -> Material:
    roughness = 0.0 if random.random() < 0.75 else random.uniform(0.05, 0.4)
    return compile_shader(principled(color(random, 0.85, 1, 0.5), roughness, transmission=1))


def see_through(random: Generator) -> Material:
    cut_out = _projected([(_noise(random) > 0.5) * 1.0], 1.5)
    alpha = cut_out if random.random() < 0.4 else random.uniform(0.05, 0.7)
    return compile_shader(faded(principled(color(random), random.choice([0, 0.5]).item()), alpha))


def glowing(random: Generator, radiance: float) -> Material:
    return compile_shader(shader(emission=[radiance * channel for channel in color(random, 0.9, 1)]))


def sky(random: Generator, radiance: float) -> Material:
    if random.random() < 0.3:
        return glowing(random, radiance)
    height = np.linspace(-1, 1, _SIDE)[:, None, None]
    horizon, zenith, ground = (np.array(color(random, *limits)) for limits in ((0.7, 1.5), (0.3, 1), (0.02, 0.5)))
    pixels = np.where(height > 0, horizon + (zenith - horizon) * abs(height) ** 0.5, ground)
    pixels = pixels * np.exp(random.uniform(0, 4) * (_noise(random, (_SIDE, 2 * _SIDE))[..., None] - 0.5))
    if random.random() < 0.3:
        row, column = random.integers(int(_SIDE * 0.55), int(_SIDE * 0.9)), random.integers(2 * _SIDE - 2)
        pixels[row : row + 2, column : column + 2] *= log_uniform(random, 300, 5000)
    image = Image(np.dstack([pixels * radiance, np.ones(pixels.shape[:2])]).astype(np.float32))
    return compile_shader(shader(emission=panorama(image, read(Input.POSITION))))
