"""Tells when nothing about the person has changed, so that a frame's splats stand for the next and cannot flicker."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ...scene.data import Array
from .filters import shrunk

_SIDE = 128  # cells across the person, each of which averages the sensor's noise away
_LEVELS = 7, 16  # out of 255, by which a cell may differ: in a clean picture, and in the noisiest


class Held:
    """One moment's pictures, within each one's box around the person."""

    def __init__(self, frames: Sequence[Array], boxes: Sequence[Array]) -> None:
        self._boxes = [box.clip(0, each.shape[1::-1]).astype(int) for each, box in zip(frames, boxes, strict=True)]
        self._cells = self._of(frames)

    def _of(self, frames: Sequence[Array]) -> Array:
        parts = [
            each[top:bottom, left:right]
            for each, ((left, top), (right, bottom)) in zip(frames, self._boxes, strict=True)
        ]
        cells = [cv2.blur(shrunk(each, (_SIDE, _SIDE)).astype(np.float32), (2, 2)) for each in parts if each.size]
        return np.array(cells)

    def matches(self, frames: Sequence[Array]) -> bool:
        changes = abs(self._of(frames) - self._cells)  # most cells show the background, and so the noise
        return bool(changes.size and changes.max() < np.clip(11 * np.median(changes), *_LEVELS))
