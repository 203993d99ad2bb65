"""Panoramas of generated rooms with a few boxes in them, with exact cameras and depth. Z is up, in metres."""

from __future__ import annotations

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from ..scene.data import Array
from .pinhole import pixel_centres
from .sphere import Lens, Sphere
from .still_life import antialiased, pattern

HEIGHT_M = 1.6  # of the cameras
# Of the surfaces at -X, -Y, -Z, +X, +Y and +Z.
_TINTS = np.array([(170, 120, 100), (110, 150, 110), (110, 85, 60), (105, 125, 175), (175, 165, 110), (190, 190, 190)])


class Room:
    def __init__(self, seed: int = 0, wallpaper: int = 0) -> None:
        self._seed, self._wallpaper, random = seed, wallpaper, np.random.default_rng(seed)
        self.corner = random.uniform((1.5, 1.5, 2.3), (4, 4, 3.4))  # the room's middle is over the origin
        self._tints = _TINTS + random.uniform(-15, 15, _TINTS.shape)
        places = self.corner[:2] * random.uniform(0.6, 1, (3, 2)) * random.choice([-1, 1], (3, 2))
        self._boxes = [((*(each - 0.4), 0), (*(each + 0.4), random.uniform(0.4, 1.1))) for each in places]

    def cameras(self, count: int, width: int, most_degrees: float = 180) -> list[Sphere]:
        """Round the middle of the room, each facing at most so far from +Y."""
        random, found = np.random.default_rng([self._seed, count]), []
        for turn in np.linspace(0, 2 * np.pi, count, endpoint=False) + random.uniform(0, 6):
            eye = (*(self.corner[:2] * random.uniform(0.1, 0.55) * (np.cos(turn), np.sin(turn))), HEIGHT_M)
            angles = random.uniform(-most_degrees, most_degrees), random.normal(-90, 1), random.normal(0, 1)
            rotation = Rotation.from_euler("ZXZ", angles, degrees=True).as_matrix().T
            found.append(Sphere(np.column_stack([rotation, -rotation @ eye]), (width, width // 2)))
        return found

    def trace(self, lens: Lens) -> tuple[Array, Array]:
        """Colour [H, W, 3] from 0 to 255, and depth."""
        eye, rays = lens.position, lens.rays(pixel_centres(lens.size)) + 1e-12
        reaches = (np.where(rays > 0, self.corner, self.corner * (-1, -1, 0)) - eye) / rays
        depth, axis = reaches.min(axis=2), reaches.argmin(axis=2)
        tint = self._tints[axis + 3 * (np.take_along_axis(rays, axis[..., None], 2)[..., 0] > 0)]
        for box in self._boxes:
            low, high = ((each - eye) / rays for each in box)
            enters, leaves = np.minimum(low, high).max(axis=2), np.maximum(low, high).min(axis=2)
            is_hit = (enters > 0) & (enters < np.minimum(leaves, depth))
            depth, tint[is_hit] = np.where(is_hit, enters, depth), (70, 70, 80)
        points = eye + rays * depth[..., None]
        is_trim = (np.minimum(self.corner - points, points + self.corner * (1, 1, 0)) < 0.06).sum(axis=2) > 1
        tint[is_trim] = 0
        texels = (points @ [[52, 30], [-30, 52], [40, -45]] + 512).astype(int) % 1024
        return (tint + pattern(self._wallpaper)[texels[..., 0], texels[..., 1]]).clip(0, 255), depth

    def photo(self, lens: Lens) -> Image.Image:
        return antialiased(lambda size: self.trace(lens.resized(size))[0], lens.size)
