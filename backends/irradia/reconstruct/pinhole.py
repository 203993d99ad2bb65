"""A camera without distortion, in COLMAP's axes: X right, Y down, Z ahead.

Row 0 is the top, and pixel centres lie at halves.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..scene.data import Array, Camera

_QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1.0]])


def roll(turns: int) -> Array:
    """[3, 3]: what turning a picture anticlockwise does to its camera's axes."""
    return np.linalg.matrix_power(_QUARTER_TURN, turns % 4)


def turned_pixels(points: Array, size: tuple[int, int], turns: int) -> Array:
    """[..., 2], in a picture that had this size before it turned."""
    return (points - np.divide(size, 2)) @ roll(turns)[:2, :2].T + np.divide(size[::-1] if turns % 2 else size, 2)


def pixel_centres(size: tuple[int, int]) -> Array:
    """[H, W, 2]: x and y."""
    return np.moveaxis(np.mgrid[: size[1], : size[0]][::-1], 0, 2) + 0.5


@dataclass(frozen=True, eq=False)
class Posed:
    camera_from_world: Array  # [3, 4]

    @property
    def rotation(self) -> Array:
        return self.camera_from_world[:, :3]

    @property
    def position(self) -> Array:
        return -self.camera_from_world[:, 3] @ self.rotation

    @property
    def world_from_camera(self) -> Array:
        return np.vstack([np.column_stack([self.rotation.T, self.position]), [0, 0, 0, 1]])

    def moved(self, matrix: Array) -> Self:
        """With its world, by a [4, 4] similarity."""
        pose = np.linalg.norm(matrix[:3, 0]) * self.camera_from_world @ np.linalg.inv(matrix)
        return replace(self, camera_from_world=pose)

    def as_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}


@dataclass(frozen=True, eq=False)
class Pinhole(Posed):
    focal: Array  # [2], pixels
    centre: Array  # [2], pixels
    size: tuple[int, int]

    @property
    def matrix(self) -> Array:
        """[3, 3]: the intrinsics."""
        return np.array([[self.focal[0], 0, self.centre[0]], [0, self.focal[1], self.centre[1]], [0, 0, 1]])

    def resized(self, size: tuple[int, int]) -> Pinhole:
        factor = np.divide(size, self.size)
        return Pinhole(self.camera_from_world, self.focal * factor, self.centre * factor, size)

    def turned(self, turns: int) -> Pinhole:
        focal, size = (self.focal[::-1], self.size[::-1]) if turns % 2 else (self.focal, self.size)
        return Pinhole(roll(turns) @ self.camera_from_world, focal, turned_pixels(self.centre, self.size, turns), size)

    def rays(self, pixels: Array) -> Array:
        """[..., 3] in the world, of depth 1, through [..., 2]."""
        return (pixels - self.centre) / self.focal @ self.rotation[:2] + self.rotation[2]

    def project(self, points: Array) -> tuple[Array, Array]:
        """Pixels [N, 2] and depths [N]. Points outside the picture or behind it get depth 0."""
        local = points @ self.rotation.T + self.camera_from_world[:, 3]
        pixels = local[:, :2] / np.maximum(local[:, 2:], 1e-12) * self.focal + self.centre
        return pixels, np.maximum(local[:, 2], 0) * ((pixels >= 0) & (pixels < self.size)).all(axis=1)

    @property
    def lifting(self) -> Array:
        """[4, 4]: from (x, y, 1, 1 / depth) to a homogeneous point in the world."""
        (x, y), (across, down) = self.centre, self.focal
        to_ray = [[1 / across, 0, -x / across, 0], [0, 1 / down, -y / down, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
        return self.world_from_camera @ to_ray

    def transfer(self, other: Pinhole) -> Array:
        """[3, 4]: from this one's (x, y, 1, 1 / depth) to the other's homogeneous pixel."""
        return other.matrix @ other.camera_from_world @ self.lifting

    def for_raster(self, near: float) -> Camera:
        """Mirrored, so that the rasteriser's rows run from the top too."""
        (left, top), (right, bottom) = -self.centre / self.focal, (self.size - self.centre) / self.focal
        return Camera(self.world_from_camera * (1, 1, -1, 1), (left, right, top, bottom), clip_m=(near, 1e30))

    @staticmethod
    def of_json(data: dict[str, Any]) -> Pinhole:
        width, height = data["size"]
        pose, focal, centre = (np.array(data[name]) for name in ("camera_from_world", "focal", "centre"))
        return Pinhole(pose, focal, centre, (width, height))
