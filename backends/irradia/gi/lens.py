"""Camera rays, and where in a pixel they start."""

from __future__ import annotations

import numpy as np
import torch

from ..scene.data import Camera, View
from .arrays import Bool, Float, UInt32, Vec2, Vec3, dr, uniform, unit
from .paths import Path, from_camera

_FILTER_STEPS = 256


class Lens:
    def __init__(self, camera: Camera) -> None:
        matrix = np.asarray(camera.world_from_camera, float)
        self._right, self._up, self._back, self._eye = (uniform(column.tolist(), Vec3) for column in matrix[:3].T)
        left, right, bottom, top = map(float, camera.window)
        self._corner, self._extent = uniform([left, bottom], Vec2), uniform([right - left, top - bottom], Vec2)
        self._near, self._far = (uniform(float(distance)) for distance in camera.clip_m)
        self._orthographic = uniform(camera.orthographic, Bool)

    def path(self, uv: Vec2) -> Path:
        """The path through a point of the picture, whose corners are (0, 0) and (1, 1)."""
        place = self._corner + self._extent * uv
        aside = self._right * place.x + self._up * place.y
        forward = dr.select(self._orthographic, 0, aside) - self._back
        origin = self._eye + dr.select(self._orthographic, aside, 0) + forward * self._near
        return from_camera(origin, unit(forward), (self._far - self._near) * dr.norm(forward))

    def depth_m(self, position: Vec3) -> Float:
        """The distance in front of the camera's plane."""
        return dr.dot(self._eye - position, self._back)


class PixelFilter:
    """Cycles' pixel filters.

    A wide or a very narrow one is sampled as it is. The usual ones are split into the pixel's own
    square, which is sampled, and a small blur with the remaining variance: few samples hit a filter's
    tails, and those would fray every bright edge.
    """

    def __init__(self, view: View) -> None:
        x = np.linspace(-0.5, 0.5, 1025)
        angle = 2 * np.pi * (x + 0.5)
        width, weight = {
            "BOX": (1.0, np.ones_like(x)),
            "GAUSSIAN": (3 * view.filter_width, np.exp(-72 * x * x)),
            "BLACKMAN_HARRIS": (
                2 * view.filter_width,
                0.35875 - 0.48829 * np.cos(angle) + 0.14128 * np.cos(2 * angle) - 0.01168 * np.cos(3 * angle),
            ),
        }[view.pixel_filter]
        remainder = width**2 * np.average(x * x, weights=weight) - 1 / 12
        self._spill = float(remainder / 2) if 1e-3 < remainder < 0.2 else 0.0
        if self._spill:
            width, weight = 1.0, np.ones_like(x)
        share = np.cumsum(weight) - weight / 2
        quantiles = (np.arange(_FILTER_STEPS) + 0.5) / _FILTER_STEPS
        self._offsets = Float((width * np.interp(quantiles, share / weight.sum(), x)).astype(np.float32))

    def offset(self, u: Vec2) -> Vec2:
        """In pixels, from the pixel's centre."""
        return Vec2(*(dr.gather(Float, self._offsets, UInt32(part * _FILTER_STEPS)) for part in u))

    def finish(self, image: torch.Tensor) -> torch.Tensor:
        """Applies what sampling has left of the filter to an [H, W, C] image."""
        for _ in range(2 * bool(self._spill)):
            flux = image.diff(dim=0) * self._spill
            image = image.clone()
            image[:-1] += flux
            image[1:] -= flux
            image = image.transpose(0, 1)
        return image
