"""LDR-FLIP (Andersson et al. 2020) and PSNR.

NVIDIA's FLIP package is compiled, and this has to run in any Blender's Python. A test holds the two together.
Pictures here are [H, W, 3], sRGB-encoded, from 0 to 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .. import srgb
from ..scene.data import Array

PIXELS_PER_DEGREE = 67.0206  # the paper's: a 0.7 m wide 4K monitor, seen from 0.7 m
_XYZ = np.array(
    [[0.4124564, 0.3575761, 0.1804375], [0.2126729, 0.7151522, 0.0721750], [0.0193339, 0.1191920, 0.9503041]]
)
_XYZ = (_XYZ / _XYZ.sum(axis=1, keepdims=True)).astype(np.float32)  # relative to white
_OPPONENT = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]], np.float32)
# Each opponent channel's contrast sensitivity, as Gaussians of (height, width).
_SENSITIVITY: list[list[tuple[float, float]]] = [[(1, 0.0047)], [(1, 0.0053)], [(34.1, 0.04), (13.5, 0.025)]]
_KNEE, _AT_KNEE = 0.4, 0.95
_HEAT = np.array([[0, 0, 4], [81, 18, 124], [183, 55, 121], [252, 137, 97], [252, 253, 191]]) / 255


def _filtered(image: Array, down: Array, across: Array) -> Array:
    for kernel in (down, across):
        padded = np.pad(image, ((len(kernel) // 2,) * 2, (0, 0)), "edge")
        image = np.ascontiguousarray((sliding_window_view(padded, len(kernel), 0) @ kernel.astype(np.float32)).T)
    return image


def _hunt_lab(linear: Array) -> Array:
    xyz = linear @ _XYZ.T
    lab = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), xyz * (29 / 6) ** 2 / 3 + 4 / 29) @ _OPPONENT.T
    lab[..., 0] -= 16
    lab[..., 1:] *= 0.01 * lab[..., :1]
    return lab


def _distance(a: Array, b: Array) -> Array:
    return (abs(a - b)[..., 0] + np.linalg.norm((a - b)[..., 1:], axis=-1)) ** 0.7


def _perceived(picture: Array) -> tuple[Array, Array]:
    """The colours that the eye resolves, and the strength of edges and of points."""
    linear = srgb.to_linear(picture.astype(np.float32))
    to_opponent = _OPPONENT @ _XYZ
    opponent = linear @ to_opponent.T
    radius = math.ceil(3 * math.sqrt(0.04 / (2 * math.pi**2)) * PIXELS_PER_DEGREE)
    degrees, blurred = np.arange(-radius, radius + 1) / PIXELS_PER_DEGREE, []
    for channel, gaussians in zip(np.moveaxis(opponent, 2, 0), _SENSITIVITY, strict=True):
        kernels = [(a * a * math.pi / b) ** 0.25 * np.exp(-((math.pi * degrees) ** 2) / b) for a, b in gaussians]
        blurred.append(sum(_filtered(channel, k, k) for k in kernels) / float(sum(k.sum() ** 2 for k in kernels)))
    colors = _hunt_lab((np.dstack(blurred) @ np.linalg.inv(to_opponent).T).clip(0, 1))

    sigma = 0.041 * PIXELS_PER_DEGREE
    x = np.arange(-math.ceil(3 * sigma), math.ceil(3 * sigma) + 1) / sigma
    bell, lightness, features = np.exp(-x * x / 2), opponent[..., 0] / 116, []
    for kernel in (x * bell, (x * x - 1) * bell):
        unit, smooth = (
            kernel / np.where(kernel > 0, kernel[kernel > 0].sum(), -kernel[kernel < 0].sum()),
            bell / bell.sum(),
        )
        features.append(np.hypot(_filtered(lightness, unit, smooth), _filtered(lightness, smooth, unit)))
    return colors, np.stack(features)


def flip(reference: Array, picture: Array) -> Array:
    """[H, W]: how much each pixel differs to a viewer who flips between the two, from 0 to 1."""
    (colors, features), (other_colors, other_features) = _perceived(reference), _perceived(picture)
    most = float(_distance(*_hunt_lab(np.eye(3)[1:])))  # between green and blue
    color = np.interp(_distance(colors, other_colors), [0, _KNEE * most, most], [0, _AT_KNEE, 1])
    return color ** (1 - np.sqrt(abs(features - other_features).max(axis=0) / math.sqrt(2)))


def psnr(reference: Array, picture: Array) -> float:
    """In decibels; 100 for equal pictures."""
    return -10 * math.log10(max(float(np.square(reference - picture).mean()), 1e-10))


def heat_map(error: Array) -> Array:
    """Black for no error, through purple and orange, to pale yellow for 1."""
    return np.dstack([np.interp(error, np.linspace(0, 1, len(_HEAT)), channel) for channel in _HEAT.T])


def at_error(error: float, errors: Sequence[float], values: Sequence[float]) -> float:
    """What a ladder of falling errors reads at this one, interpolated in logs and held at its ends."""
    rising = np.log(np.minimum.accumulate(np.maximum(errors, 1e-9)))[::-1]
    return float(np.exp(np.interp(math.log(max(error, 1e-9)), rising, np.log(values)[::-1])))
