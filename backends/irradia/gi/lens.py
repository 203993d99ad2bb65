"""Camera rays, and where in a pixel they start."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from ..scene.data import Camera, View
from .arrays import Bool, Float, Table, UInt32, Vec2, Vec3, Vec4, dr, from_frame, uniform, unit, when
from .paths import Path, from_camera

_FILTER_STEPS = 256
_ROUND_BLADES = 64


class Lens:
    def __init__(self, camera: Camera, width_px: int = 0) -> None:
        """With the picture's width, paths know how wide a pixel is."""
        matrix, aperture = np.asarray(camera.world_from_camera, float), camera.aperture
        *axes, self._eye = (uniform(column.tolist(), Vec3) for column in matrix[:3].T)
        self._axes = axes[0], axes[1], axes[2]
        left, right, bottom, top = map(float, camera.window)
        self._corner, self._extent = uniform([left, bottom], Vec2), uniform([right - left, top - bottom], Vec2)
        self._near, self._far = (uniform(float(distance)) for distance in camera.clip_m)
        self._orthographic = uniform(camera.orthographic, Bool)
        self._radii = uniform([aperture.radius_m / aperture.ratio, float(aperture.radius_m)], Vec2)
        blades = aperture.blades if aperture.blades >= 3 else _ROUND_BLADES
        self._focus, self._blades, self._rotation = (
            uniform(float(v)) for v in (aperture.focus_m, blades, aperture.rotation)
        )
        table = np.zeros((0, 0, 4)) if camera.directions is None else camera.directions
        self._directions, self._side = Table(table.reshape(-1, 4)), uniform(len(table), UInt32)
        self._pixel = uniform(span(camera) / width_px if width_px else 0.0)

    def _panoramic(self, uv: Vec2) -> Vec4:
        place = dr.clip(uv, 0, 0.999999) * Float(self._side - 1)
        across, up = place - dr.floor(place)
        cell = UInt32(place.y) * self._side + UInt32(place.x)
        a, b, c, d = (Vec4(self._directions.row(cell + step)) for step in (0, 1, self._side, self._side + 1))
        found = dr.lerp(dr.lerp(a, b, across), dr.lerp(c, d, across), up)
        return Vec4(*unit(found.xyz), found.w)

    def _on_aperture(self, u: Vec2) -> Vec3:
        sector = dr.floor(u.y * self._blades)
        (first_y, first_x), (second_y, second_x) = (
            dr.sincos(self._rotation + (sector + side) * dr.two_pi / self._blades) for side in (-0.5, 0.5)
        )
        rim = dr.lerp(Vec2(first_x, first_y), Vec2(second_x, second_y), u.y * self._blades - sector)
        return Vec3(*(rim * dr.sqrt(u.x) * self._radii), 0)

    def path(self, uv: Vec2, random: Callable[[], Vec2] | None = None) -> Path:
        """The path through a point of the picture, whose corners are (0, 0) and (1, 1).

        It starts from the middle of the aperture, unless `random` picks a place.
        """
        place = self._corner + self._extent * uv
        flat = Vec4(*dr.select(self._orthographic, 0, place), -1, 1)
        looks = when(self._side > 0, lambda: self._panoramic(uv), flat)
        shift = when(self._radii.y > 0, lambda: self._on_aperture(random()), Vec3(0)) if random else Vec3(0)
        forward = from_frame(self._axes, looks.xyz - shift / self._focus)
        start = from_frame(self._axes, Vec3(*dr.select(self._orthographic, place, 0), 0) + shift)
        path = from_camera(
            self._eye + start + forward * self._near, unit(forward), (self._far - self._near) * dr.norm(forward)
        )
        path.spread, path.footprint = dr.select(self._orthographic, Vec2(0, self._pixel), Vec2(self._pixel, 0))
        path.alive = looks.w >= 0
        return path

    def depth_m(self, position: Vec3) -> Float:
        """The distance in front of the camera's plane, or from a panorama's centre."""
        offset = self._eye - position
        return dr.select(self._side > 0, dr.norm(offset), dr.dot(offset, self._axes[2]))


def span(camera: Camera) -> float:
    """The picture's width in radians, were it all like its middle; in metres if orthographic."""
    if camera.directions is None:
        return float(camera.window[1] - camera.window[0])
    side = len(camera.directions)
    a, b = camera.directions[side // 2, side // 2 : side // 2 + 2, :3]
    return float(np.linalg.norm(a / np.linalg.norm(a) - b / np.linalg.norm(b))) * (side - 1)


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
        # By way of torch, for the reason of `aligned_words`.
        self._offsets = Float(torch.tensor(width * np.interp(quantiles, share / weight.sum(), x)).float())

    def offset(self, u: Vec2) -> Vec2:
        """In pixels, from the pixel's centre."""
        return Vec2(*(dr.gather(Float, self._offsets, UInt32(part * _FILTER_STEPS)) for part in u))

    def finish(self, image: torch.Tensor) -> torch.Tensor:
        """Applies what sampling has left of the filter to an [H, W, C] image."""
        image = image.clone(memory_format=torch.contiguous_format)
        for turned in (image, image.transpose(0, 1)) * bool(self._spill):
            steps = turned.diff(dim=0)
            turned[:-1].add_(steps, alpha=self._spill)
            turned[1:].sub_(steps, alpha=self._spill)
        return image
