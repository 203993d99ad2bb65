"""Renders of patterned balls on a patterned floor, with exact cameras and depth. Z is up, in metres."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image

from ..scene.data import Array
from .pinhole import Pinhole, pixel_centres

SIZE = 288, 216
Ball = tuple[Sequence[float], float]  # its centre and radius
BALLS: list[Ball] = [((0, 0, 0.4), 0.4), ((0.75, 0.3, 0.25), 0.25), ((-0.6, -0.35, 0.2), 0.2)]


@lru_cache(4)
def pattern(seed: int) -> Array:
    """[1024, 1024, 3]: noise of several sizes, around 0."""
    random = np.random.default_rng(seed)
    layers = [Image.fromarray(random.integers(256, size=(n, n, 3), dtype=np.uint8)) for n in (12, 40, 110, 230)]
    colors = (
        np.array([np.asarray(layer.resize((1024, 1024), Image.Resampling.BICUBIC), np.float32) for layer in layers])
        - 128
    )
    return 0.3 * (0.4 * colors + 0.9 * colors[..., :1]).sum(axis=0)


def antialiased(colors: Callable[[tuple[int, int]], Array], size: tuple[int, int]) -> Image.Image:
    """From [H, W, 3] from 0 to 255, which is asked for at twice the size."""
    return Image.fromarray(colors((2 * size[0], 2 * size[1])).astype(np.uint8)).reduce(2)


def camera(degrees: float, size: tuple[int, int] = SIZE, height: float | None = None, reach: float = 2.2) -> Pinhole:
    """So far round the balls, and looking at them."""
    turn = np.radians(degrees)
    height = 1.5 + 0.15 * np.sin(7 * turn) if height is None else height
    ahead = np.array([-reach * np.sin(turn), reach * np.cos(turn), -height])
    eye, ahead, right = (0, 0, 0.25) - ahead, ahead / np.linalg.norm(ahead), np.array([np.cos(turn), np.sin(turn), 0])
    rotation = np.array([right, np.cross(ahead, right), ahead])
    return Pinhole(np.column_stack([rotation, -rotation @ eye]), np.full(2, 1.1 * max(size)), np.divide(size, 2), size)


@dataclass(frozen=True)
class StillLife:
    seed: int = 0  # of the pattern
    balls: Sequence[Ball] = tuple(BALLS)

    def trace(self, pinhole: Pinhole) -> tuple[Array, Array, Array]:
        """Colour [H, W, 3] from 0 to 255, depth, and whether a ball is hit."""
        rays, eye = (
            pinhole.rays(pixel_centres(pinhole.size)),
            pinhole.position,
        )
        squares = (rays**2).sum(axis=2)
        depth = floor = -eye[2] / np.minimum(rays[..., 2], -1e-3)
        for centre, radius in self.balls:
            along = rays @ (centre - eye) / squares
            half = along**2 - (np.sum((centre - eye) ** 2) - radius**2) / squares
            depth = np.minimum(depth, np.where(half > 0, along - np.sqrt(abs(half)), np.inf))
        points = eye + rays * depth[..., None]
        texels = (points @ [[150, 0], [0, 150], [25, 150]] + 512).astype(int) % 1024
        # The hue changes across the scene, so that no two parts of it look alike.
        tint = 128 + np.tanh(points * (0.6, 0.6, 2)) @ [[45, 0, -45], [-25, 45, -25], [35, 35, 35]]
        return (tint + pattern(self.seed)[texels[..., 0], texels[..., 1]]).clip(0, 255), depth, depth < floor

    def photo(self, pinhole: Pinhole) -> Image.Image:
        return antialiased(lambda size: self.trace(pinhole.resized(size))[0], pinhole.size)
