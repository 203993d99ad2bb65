"""The world's shader as equirectangular maps: sharp ones to look at, and a small one to light with."""

from __future__ import annotations

import numpy as np
import torch

from ..scene.data import Image, Material, Ray
from ..scene.expression import LUMINANCE, Input
from ..scene.program import reads
from .arrays import Bool, Float, Table, UInt32, Vec2, Vec3, dr, uniform, when
from .geometry import Geometry, Point
from .lottery import Lottery, deal
from .materials import Arrival, Materials
from .rays import Hit
from .textures import Textures

MAX_WIDTH, LIGHTING_WIDTH, TICKETS = 4096, 1024, 2**18


def _direction(uv: Vec2) -> Vec3:
    sin_longitude, cos_longitude = dr.sincos((0.5 - uv.x) * dr.two_pi)
    height, radius = dr.sincos((uv.y - 0.5) * dr.pi)
    return Vec3(radius * cos_longitude, radius * sin_longitude, height)


def _maps(material: Material) -> list[torch.Tensor]:
    """[H, W, 3] radiance for lighting, then for the camera if that differs."""
    widest = max((image.pixels.shape[1] for image in material.images), default=LIGHTING_WIDTH)
    width = int(np.clip(2 ** np.ceil(np.log2(widest)), 256, MAX_WIDTH)) if len(material.code) else 8
    geometry = Geometry()
    geometry.update([], material.attributes)
    materials = Materials([material], geometry)
    asks_ray = reads(material, *(each for each in Input if each >= Input.RAY_LENGTH))

    def bake(kind: Ray) -> torch.Tensor:
        texel, across = dr.arange(UInt32, width * width // 2), uniform(width, UInt32)
        direction = _direction(Vec2(Float(texel % across) + 0.5, 2 * Float(texel // across) + 1) / Float(across))
        zero = dr.zeros(UInt32, len(texel))
        point = Point(direction, -direction, Bool(False), Float(0), zero, Float(0), dr.zeros(Hit, len(texel)))
        arrival = Arrival(direction, uniform(int(kind), UInt32), uniform(int(kind != Ray.CAMERA), UInt32))
        emission = materials.evaluate(zero, point, arrival, Bool(True)).emission
        return dr.ravel(dr.maximum(emission, 0)).torch().reshape(-1, width, 3)

    return [bake(kind) for kind in ([Ray.DIFFUSE, Ray.CAMERA] if asks_ray else [Ray.DIFFUSE])]


class World:
    def __init__(self, material: Material) -> None:
        self.strength = uniform(1.0)  # a factor on the maps, so that changing it bakes nothing
        maps = _maps(material)
        rgba = [torch.nn.functional.pad(radiance, (0, 1)).cpu().numpy() for radiance in maps]
        self._sharp = Textures([Image(pixels, key="world") for pixels in rgba])
        self._camera_map = uniform(len(maps) - 1, UInt32)
        self._rim = uniform(0.5 / len(maps[0]))

        shrink = max(1, maps[0].shape[1] // LIGHTING_WIDTH)
        small = torch.nn.functional.avg_pool2d(maps[0].permute(2, 0, 1), shrink).permute(1, 2, 0).cpu().numpy()
        height, width, _ = small.shape
        solid_angle = np.diff(np.sin(np.linspace(-np.pi / 2, np.pi / 2, height + 1)))[:, None] * 2 * np.pi / width
        brightness = small @ LUMINANCE
        mean = (brightness * solid_angle).sum() / (4 * np.pi)
        # Bounced rays find the even part of the sky well, so shadow rays go only to its peaks.
        peaks = np.maximum(brightness - 2 * mean, 0) * solid_angle
        self.has_peaks = bool(peaks.sum() > 0.15 * 4 * np.pi * mean)
        tickets = deal(peaks.reshape(-1) * self.has_peaks, TICKETS)
        self._lottery, self._tickets = Lottery(tickets), uniform(float(tickets.sum()))
        pdf = tickets.reshape(height, width) / max(tickets.sum(), 1) / solid_angle
        self._texels = Table(np.dstack([small, pdf]).reshape(-1, 4))
        self._size = uniform([float(width), float(height)], Vec2)

    def seen(self, direction: Vec3, sharp: Bool, by_camera: Bool) -> tuple[Vec3, Float]:
        """The radiance from a direction, and the pdf with which `sample` picks it."""
        longitude, latitude = dr.atan2(direction.y, direction.x), dr.safe_asin(direction.z)
        uv = Vec2(0.5 - longitude * dr.inv_two_pi, 0.5 + latitude * dr.inv_pi)
        x, y = (dr.minimum(UInt32(uv[i] * self._size[i]), UInt32(self._size[i]) - 1) for i in (0, 1))
        *radiance, pdf = self._texels.row(y * UInt32(self._size.x) + x)

        def look_up() -> Vec3:
            place = Vec3(uv.x, dr.clip(uv.y, self._rim, 1 - self._rim), 0)
            return self._sharp.look_up(dr.select(by_camera, self._camera_map, 0), place, UInt32(0))

        return when(sharp, look_up, Vec3(radiance)) * self.strength, pdf

    def sample(self, pick: Float, u: Vec2) -> tuple[Vec3, Vec3, Float]:
        """A direction, its radiance and its pdf."""
        texel = self._lottery.draw(Float(0), self._tickets, pick)
        *radiance, pdf = self._texels.row(texel)
        row = dr.floor((Float(texel) + 0.5) / self._size.x)  # integer division does not vectorise
        direction = _direction((Vec2(Float(texel) - row * self._size.x, row) + u) / self._size)
        return direction, Vec3(radiance) * self.strength, pdf
