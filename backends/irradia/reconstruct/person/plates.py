"""A camera's empty background, which is the median of the moments at which the person was elsewhere."""

from __future__ import annotations

import cv2
import numpy as np

from ...scene.data import Array
from ..photos import fitted
from .filters import lengths, shrunk, soft

_SIDE, _ROWS = 2048, 64


def layer(whole: Array, box: Array, doubt: Array) -> Array:
    """One moment as RGBA. It is clear where the `doubt` over the box says that the person may be."""
    ((left, top), (right, bottom)), pixels = box, cv2.cvtColor(whole, cv2.COLOR_RGB2RGBA)
    pixels[top:bottom, left:right, 3] = cv2.resize(np.uint8(255) * ~doubt, (right - left, bottom - top))
    return cv2.resize(pixels, fitted((whole.shape[1], whole.shape[0]), _SIDE), interpolation=cv2.INTER_AREA)


def plate(layers: list[Array]) -> Array:
    """Each pixel is that of the layer with a brightness above the median, as the person casts shadows."""
    found = np.empty_like(layers[0])
    for start in range(0, len(found), _ROWS):
        stack = np.stack([each[start : start + _ROWS].view(np.uint32)[..., 0] for each in layers], 2)
        is_known = stack >> 24 == 255
        order = np.where(is_known, stack >> 8 & 255, 999).astype(np.int16).argsort(2, kind="stable")
        middle = np.take_along_axis(order, is_known.sum(2, keepdims=True) * 2 // 3, 2)
        found[start : start + _ROWS] = np.take_along_axis(stack, middle, 2).view(np.uint8)
    return found


def unshaded(color: Array, behind: Array) -> Array:
    """How far a colour [..., 3] is from the background as shadows come and go."""
    shade = np.einsum("...i,...i->...", color, behind) / (lengths(behind) ** 2 + 1e-4)
    return lengths(color - behind * shade.clip(0.5, 1.03)[..., None])


class Behind:
    """The plate behind one picture of the person, at that picture's exposure."""

    def __init__(self, plate: Array, shares: Array, size: tuple[int, int], small: Array, is_clear: Array) -> None:
        """Of the part between these `shares` [2, 2]. The picture has that size; `small` is it reduced, in uint8."""
        scale = np.array(plate.shape[1::-1]) * (shares[1] - shares[0]) / size
        matrix = np.column_stack([np.diag(scale), shares[0] * plate.shape[1::-1] + scale / 2 - 0.5])
        self._pixels = cv2.warpAffine(plate, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        reduced = shrunk(self._pixels, (small.shape[1], small.shape[0]))
        self._is_known = reduced[..., 3] == 255
        own, empty = (
            each[::4, ::4, :3][(self._is_known & is_clear)[::4, ::4]] + np.float32(2) for each in (small, reduced)
        )
        self._gain = (np.median(own / empty, axis=0) if len(own) > 50 else np.ones(3, np.float32)) / 255
        self.noise = 0.02 + 2 * float(np.median(lengths(own / 255 - empty * self._gain))) if len(own) > 50 else 0.05
        self._color, self._reduced = small * np.float32(1 / 255), reduced[..., :3] * self._gain
        self.change = np.where(self._is_known, soft(lengths(self._color - self._reduced), 0.8), np.float32(1))

    def at(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Colours [N, 3] at the picture's size, and which are known."""
        pixels = self._pixels[rows, columns]
        return pixels[:, :3] * self._gain, pixels[:, 3] == 255

    def votes(self) -> Array:
        """Logits of the person, at the reduced size."""
        votes = (1.6 * np.log(self.change / (1.5 * self.noise) + 1e-3)).clip(-2.5, 3)
        changed = np.nonzero(self._is_known & (votes > -1))
        votes[changed] = np.where(
            unshaded(self._color[changed], self._reduced[changed]) < self.noise, -1, votes[changed]
        )
        return votes * self._is_known
