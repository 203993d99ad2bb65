"""Makes a rough mask exact: near the outline, a pixel goes with the side whose colour it has."""

from __future__ import annotations

import cv2
import numpy as np

from ...scene.data import Array
from .filters import around, grown, insets, lengths, soft
from .plates import Behind, unshaded

_REACH = 7  # pixels of the rough mask by which the outline may move, where the background is known
_GUESSED = 0.25  # of that, where it is not


def exact(picture: Array, small: Array, mask: Array, behind: Behind | None) -> Array:
    """`small` is the picture at the size of the `mask`."""
    size, zoom = picture.shape[1::-1], picture.shape[1] / mask.shape[1]
    level = cv2.resize(soft(insets(mask), 1), size) * (0.5 / _REACH)
    rows, columns = np.nonzero(abs(level) < 0.5)
    at = ((rows + 0.5) * mask.shape[0] / size[1]).astype(int), ((columns + 0.5) * mask.shape[1] / size[0]).astype(int)
    is_sure = np.minimum(behind.change / (4 * behind.noise), 1) ** 2 + 0.02 if behind else 1
    front = around(small, grown(mask, -1) * is_sure, _REACH + 1)[at][:, :3]
    back, own = around(small, ~grown(mask, 2), _REACH + 1)[at][:, :3], picture[rows, columns] * np.float32(1 / 255)
    is_known, noise = np.zeros(len(own), bool), 0.06
    if behind:
        (plate, is_known), noise = behind.at(rows, columns), behind.noise
        back = np.where(is_known[:, None], plate, back)
    contrast, gap = lengths(front - back), lengths(own - back)
    along = np.einsum("ij,ij->i", own - back, front - back) / (contrast**2 + 1e-6)
    along = along.clip(0, 1)
    astray = lengths(own - back - along[:, None] * (front - back))  # from any mixture of the two
    share = np.maximum(along, is_known * astray / (4 * noise)).clip(0, 1)
    strength = np.where(is_known, 1, _GUESSED) / (1 + (2.5 * noise / (np.maximum(contrast, gap) + 1e-6)) ** 4)
    is_shade = (share > 0.5) & (unshaded(own, back) < np.minimum(noise, 0.5 * lengths(own - front)))
    votes = np.zeros_like(level)
    votes[rows, columns] = np.where(is_shade, -0.35 * is_known, share - 0.5) * strength
    return level + soft(votes, 0.4 * max(zoom, 1.5)) > 0
