"""Real spherical harmonics up to degree 3, with the signs and order of 3D Gaussian Splatting."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..scene.data import Array

C0 = 0.28209479177387814


def degree_of(count: int) -> int:
    """The highest that so many coefficients, the constant one included, hold whole."""
    return math.isqrt(count) - 1


def basis(x: Any, y: Any, z: Any) -> list[Any]:
    """The 16 functions at a unit direction, from the eye to the splat. For any kind of array."""
    xx, yy, zz = x * x, y * y, z * z
    first = [-0.4886025119029199 * y, 0.4886025119029199 * z, -0.4886025119029199 * x]
    second = [1.0925484305920792 * x * y, -1.0925484305920792 * y * z, 0.31539156525252005 * (2 * zz - xx - yy)]
    second += [-1.0925484305920792 * x * z, 0.5462742152960396 * (xx - yy)]
    ring = -0.4570457994644658 * (4 * zz - xx - yy)
    third = [-0.5900435899266435 * y * (3 * xx - yy), 2.890611442640554 * x * y * z, ring * y]
    third += [0.3731763325901154 * z * (2 * zz - 3 * xx - 3 * yy), ring * x, 1.445305721320277 * z * (xx - yy)]
    return [x * 0 + C0, *first, *second, *third, -0.5900435899266435 * x * (xx - 3 * yy)]


def turning(orthogonal: Array) -> Array:
    """[16, 16]: what a rotation or reflection does to the coefficients. Fitted at some directions, which is exact."""
    directions = np.random.default_rng(0).normal(size=(3, 64))
    directions /= np.linalg.norm(directions, axis=0)
    after, before = (np.array(basis(*each)).T for each in (orthogonal @ directions, directions))
    return np.linalg.lstsq(after, before, rcond=None)[0].round(12).astype(np.float32)
