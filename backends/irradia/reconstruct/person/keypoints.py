"""Finds and follows a person's joints in a picture, with the landmark network of BlazePose (Bazarevsky et al. 2020).

Its own detector looks for faces, which half of the cameras do not see. So people are found by trying the network in
windows all over the picture, each of which it then draws onto the nearest body.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.special import expit

from ...scene.data import Array
from .skeleton import MAIN, MIRRORED

_SIDE, _MARGIN = 256, 1.25
_PRESENT = 0.5


@dataclass
class Sighting:
    """Of BlazePose's 33 joints: see `skeleton`."""

    pixels: Array  # [33, 2]
    sureness: Array  # [33], from 0 to 1
    shape_m: Array  # [33, 3]: its guess of them in space, from the hips, with Z along the ray to those
    window: Array  # [2, 2]: the hips, and from there to the top of the circle around the body
    mask: Array  # [256, 256]: logits of the body
    placement: Array  # [2, 3]: from the mask's pixels to the picture's

    @property
    def radius(self) -> float:
        return float(np.linalg.norm(self.window[1]))

    def is_near(self, other: Sighting) -> bool:
        return bool(np.linalg.norm(self.window[0] - other.window[0]) < 0.3 * max(self.radius, other.radius))


class Finder:
    def __init__(self, path: Path) -> None:
        self._network = cv2.dnn.readNetFromTFLite(np.fromfile(path, np.uint8))

    def look(self, picture: Array, window: Array) -> tuple[Sighting, float]:
        """In sRGB [H, W, 3] uint8. With how likely it is that somebody is there."""
        centre, (x, y) = window[0], window[1] * 2 * _MARGIN / _SIDE
        axes = np.array([[-y, -x], [x, -y]])  # from the network's pixels to the picture's
        corner = centre - axes.sum(1) * _SIDE / 2
        over = int(np.clip(np.hypot(x, y), 1, 3))  # or fine patterns would alias
        matrix = np.column_stack([axes / over, corner + axes.sum(1) / (2 * over) - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cut = cv2.warpAffine(picture, matrix, (_SIDE * over,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        cut = cv2.resize(cut, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        self._network.setInput(cv2.dnn.blobFromImage(cut, 1 / 255))
        rows, presence, mask, heat, shape = self._network.forward(["Identity", *(f"Identity_{n}" for n in "1234")])
        rows, shape = rows.reshape(39, 5).astype(float), shape.reshape(39, 3)[:33].astype(float)
        pixels = _sharpened(rows[:, :2], heat[0]) @ axes.T + corner
        shape[:, :2] = shape[:, :2] @ axes.T / np.hypot(x, y)
        is_inside = ((pixels >= 0) & (pixels < picture.shape[1::-1])).all(1)
        sureness = expit(rows[:, 3:]).prod(1) * is_inside
        window = np.array([pixels[33], pixels[34] - pixels[33]])
        found = Sighting(pixels[:33], sureness[:33], shape, window, mask[0, 0].copy(), np.column_stack([axes, corner]))
        return found, float(presence.item())

    def follow(self, picture: Array, window: Array, looks: int = 1) -> Sighting | None:
        """From where the person was. It looks again for as long as that moves the window much."""
        for left in range(looks + 2, -1, -1):
            found, presence = self.look(picture, window)
            if presence < (_PRESENT if left < 3 else 0.02) or not 8 < found.radius < 3 * max(picture.shape):
                return None
            if left < 4 and presence >= _PRESENT and abs(found.window - window).max() < 0.12 * found.radius:
                return found
            window = found.window
        return None

    def _is_real(self, picture: Array, person: Sighting) -> bool:
        """The network sees people in clutter too, but then finds other joints in a mirror."""
        width = picture.shape[1]
        window = person.window * (-1, 1) * [[1], [1.08]] + [[width, 0], [0, 0]]
        again, presence = self.look(cv2.flip(picture, 1), window)
        pixels = again.pixels * (-1, 1) + (width, 0)
        gaps = [np.linalg.norm(each - person.pixels, axis=1)[MAIN].mean() for each in (pixels, pixels[MIRRORED])]
        is_solid = person.sureness[MAIN].mean() > 0.4 and (person.mask > 2).mean() > 0.025
        return bool(is_solid and presence > 0.8 and min(gaps) < 0.06 * person.radius)

    def search(self, picture: Array, windows: Iterator[Array], known: list[Sighting]) -> list[Sighting]:
        """Those who are known, and everybody else whom the windows lead to."""
        people = list(known)
        for window in windows:
            if any(np.linalg.norm(window[0] - each.window[0]) < 0.4 * each.radius for each in people):
                continue
            found = self.follow(picture, window, 3)
            if found and not any(map(found.is_near, people)) and (found := self.follow(picture, found.window)):
                people += [found] * self._is_real(picture, found)
        return people


def _sharpened(places: Array, heat: Array) -> Array:
    """Each place [N, 2] moves to the middle of its heat map [N, 64, 64] around it, where that is sure."""
    step, places = _SIDE / heat.shape[1], places.copy()
    for place, logits in zip(places, heat, strict=True):
        (left, top), (right, bottom) = ((place // step + reach).clip(0, len(logits)).astype(int) for reach in (-3, 4))
        if (weights := expit(logits[top:bottom, left:right])).size and weights.max() > 0.5:
            place[:] = step * (np.mgrid[top:bottom, left:right][::-1] * weights).sum((1, 2)) / weights.sum()
    return places


def windows(size: Sequence[int], up: Sequence[int], radii: Iterable[float]) -> Iterator[Array]:
    """Over a picture, for people who stand along `up` within circles of about these radii."""
    for radius in radii:
        steps = radius * (0.7 + 0.2 * np.abs(up))
        counts = np.maximum(np.round((size - radius * (0.6 + np.abs(up))) / steps), 0).astype(int) + 1
        for place in np.ndindex(*counts):
            yield np.array([np.divide(size, 2) + (place - (counts - 1) / 2) * steps, np.multiply(up, radius)])
