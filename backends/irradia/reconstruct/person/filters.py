"""Small filters on NumPy pictures and masks, [H, W] or [H, W, C]."""

from __future__ import annotations

import cv2
import numpy as np

from ...scene.data import Array


def shrunk(planes: Array, size: tuple[int, int]) -> Array:
    """By halves first, as OpenCV averages those many times faster than any other ratio."""
    while planes.shape[1] >= 1.5 * size[0]:
        planes = cv2.resize(planes, (max(planes.shape[1] // 2, size[0]), max(planes.shape[0] // 2, size[1])))
    return cv2.resize(planes, size)


def soft(planes: Array, radius: float) -> Array:
    return cv2.GaussianBlur(planes.astype(np.float32, copy=False), (0, 0), radius)


def grown(mask: Array, steps: int) -> Array:
    """Or shrunk, by a negative number."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(steps) + 1,) * 2)
    return (cv2.dilate if steps > 0 else cv2.erode)(mask.view(np.uint8), disc) > 0


def around(color: Array, weight: Array, radius: int) -> Array:
    """The weighted mean colour nearby, from 0 to 1, and last the mean weight. From [H, W, 3] uint8."""
    sums = cv2.multiply(
        cv2.cvtColor(color, cv2.COLOR_RGB2RGBA), cv2.merge([weight.astype(np.float32)] * 4), dtype=cv2.CV_32F
    )
    sums = cv2.blur(cv2.blur(sums, (radius + 1 | 1,) * 2), (radius | 1,) * 2)
    total = sums[..., 3] + 1e-3
    found = cv2.divide(sums, cv2.merge([total] * 4))
    found[..., 3] = total / 255
    return found


def lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def insets(mask: Array) -> Array:
    """Pixels to the outline, positive inside. The picture's edge is no outline."""
    inside, outside = (cv2.distanceTransform(each.view(np.uint8), cv2.DIST_L2, 3) for each in (mask, ~mask))
    return np.minimum(inside, 1e3) - np.minimum(outside, 1e3) - (mask - np.float32(0.5))
