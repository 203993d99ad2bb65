"""A camera's empty background: the median of the moments at which the person was elsewhere."""

from __future__ import annotations

import cv2
import numpy as np

from ...scene.data import Array
from ..photos import fitted
from .matte import Cut
from .rig import Camera

_SIDE, _ROWS = 2048, 64


def layer(camera: Camera, frame: Array, cut: Cut) -> Array:
    """RGBA, and clear where the person may be."""
    whole = camera.straightened(frame, np.array([(0, 0), camera.pinhole.size]))
    assert cut.doubt is not None
    (left, top), (right, bottom) = cut.box
    pixels = cv2.cvtColor(whole, cv2.COLOR_RGB2RGBA)
    pixels[top:bottom, left:right, 3] = cv2.resize(np.uint8(255) * ~cut.doubt, (right - left, bottom - top))
    return cv2.resize(pixels, fitted(camera.pinhole.size, _SIDE), interpolation=cv2.INTER_AREA)


def plate(layers: list[Array]) -> Array:
    """Each pixel is that of the layer with the median brightness."""
    found = np.empty_like(layers[0])
    for start in range(0, len(found), _ROWS):
        stack = np.stack([each[start : start + _ROWS] for each in layers], 2)
        is_known = stack[..., 3] == 255
        order = np.where(is_known, stack[..., 1], np.int16(999)).argsort(2, kind="stable")
        middle = np.take_along_axis(order, is_known.sum(2, keepdims=True) // 2, 2)
        found[start : start + _ROWS] = np.take_along_axis(stack, middle[..., None], 2)[:, :, 0]
    return found
