"""An equirectangular camera, and the flat faces as which its panorama passes through the other stages.

The middle of its picture looks along Z. Its depth is the distance from its centre.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..scene.data import Array, Camera
from .pinhole import Pinhole, Posed

WHOLE = 0.0, 1.0
NADIR = 5 / 6  # of the picture's height. No face reaches beneath it, where the tripod or the operator is
FINENESS = 0.9  # of a face's middle, over its panorama's. Towards its edges it is finer than that
# The rows of each face's rotation: ahead, right, behind, left and up.
_AXES = [[(c, 0, -s), (0, 1, 0), (s, 0, c)] for s, c in ((0, 1), (1, 0), (0, -1), (-1, 0))]
_AXES += [[(1, 0, 0), (0, 0, 1), (0, -1, 0)]]


@dataclass(frozen=True, eq=False)
class Sphere(Posed):
    size: tuple[int, int]

    @staticmethod
    def unposed(size: tuple[int, int]) -> Sphere:
        return Sphere(np.eye(4)[:3], size)

    @staticmethod
    def of_json(data: dict[str, Any]) -> Sphere:
        return Sphere(np.array(data["camera_from_world"]), (data["size"][0], data["size"][1]))

    @property
    def focal(self) -> Array:
        """[2]: pixels for a radian."""
        return np.divide(self.size, (2 * np.pi, np.pi))

    def resized(self, size: tuple[int, int]) -> Sphere:
        return Sphere(self.camera_from_world, size)

    def rays(self, pixels: Array) -> Array:
        """[..., 3] in the world, of length 1, through [..., 2]."""
        around, down = np.moveaxis((pixels - np.divide(self.size, 2)) / self.focal, -1, 0)
        ring = np.cos(down)
        return np.stack([ring * np.sin(around), np.sin(down), ring * np.cos(around)], -1) @ self.rotation

    def project(self, points: Array) -> tuple[Array, Array]:
        """Pixels [..., 2] and depths [...]."""
        x, y, z = np.moveaxis(points @ self.rotation.T + self.camera_from_world[:, 3], -1, 0)
        angles = np.stack([np.arctan2(x, z), np.arctan2(y, ring := np.hypot(x, z))], -1)
        return np.minimum(angles * self.focal + np.divide(self.size, 2), np.subtract(self.size, 1e-6)), np.hypot(
            ring, y
        )

    def for_raster(self, near: float) -> Camera:
        """Mirrored, as a pinhole's is."""
        return Camera(self.world_from_camera * (1, 1, -1, 1), (-1, 1, -1, 1), clip_m=(near, 1e30))

    def faces(self, longest: int, band: tuple[float, float] = WHOLE, margin: float = 0.05) -> list[Pinhole]:
        """Four sides, then the top if the `band` of the picture's height that holds pixels includes it.

        None is larger than `longest` or finer than the panorama. They overlap by `margin`, a tangent.
        """
        has_top, wide = band[0] < 0.01, 1 + margin
        up, down = np.tan(np.pi * np.minimum([0.5 - band[0], band[1] - 0.5], NADIR - 0.5))
        up = wide if has_top else up
        focal, faces = min(FINENESS * self.focal[0], longest / max(up + down, 2 * wide)), []
        for axes, (above, below) in zip(_AXES, [(up, down)] * 4 + [(wide, wide)] * has_top, strict=False):
            size = round(2 * wide * focal), round((above + below) * focal)
            centre = np.array([size[0] / 2, above * focal])
            faces.append(Pinhole(np.array(axes) @ self.camera_from_world, np.full(2, focal), centre, size))
        return faces


Lens = Pinhole | Sphere


def lens_of_json(data: dict[str, Any]) -> Lens:
    return Pinhole.of_json(data) if "focal" in data else Sphere.of_json(data)
