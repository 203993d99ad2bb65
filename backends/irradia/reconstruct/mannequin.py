"""Renders of a dancing figure in a patterned, round room, with exact cameras and depth. Z is up, in metres."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from ..scene.data import Array
from .pinhole import Pinhole, pixel_centres
from .still_life import antialiased, camera, pattern

_SKIN, _HAIR, _SHOES, _LIPS = (222, 168, 138), (62, 42, 30), (35, 32, 36), (160, 80, 80)
_WALL_M = 5.0
_TO_TEXELS = np.array([[30, 0], [0, 30], [9, 30]], np.float32)
_TO_TINT = np.array([[9, 0, -9], [-5, 9, -5], [6, 6, 6]], np.float32)


def rig(size: tuple[int, int], count: int = 4, seed: int = 0) -> list[Pinhole]:
    """Around the figure, and not quite evenly."""
    random, lift = np.random.default_rng(seed), np.eye(4)
    lift[2, 3], turns = 0.65, 25 + 360 / count * np.arange(count) + random.uniform(-8, 8, count)
    return [camera(each, size, random.uniform(0.1, 0.6), random.uniform(2.9, 3.2)).moved(lift) for each in turns]


@dataclass(frozen=True)
class Mannequin:
    seconds: float | None = 0.0  # into its dance, which never repeats. With None the room is empty
    seed: int = 0  # of its clothes and its dance

    def balls(self) -> Array:
        """[N, 7]: centres, radii and colours."""
        random, rows = np.random.default_rng(self.seed), list[Array]()
        shirt, trousers = random.uniform((120, 40, 40), (230, 160, 120)), random.uniform((25, 35, 60), (70, 80, 130))
        waves = iter(np.sin(random.uniform(1.5, 4.5, 24) * (self.seconds or 0) + random.uniform(0, math.tau, 24)))

        def limb(start: object, way: object, length: float, radii: tuple[float, float], color: object) -> Array:
            along = np.linspace(0, 1, max(round(length / min(radii) * 2.5), 2))[:, None]
            places = np.array(start) + along * length * np.array(way) / np.linalg.norm(np.array(way))
            rows.append(np.hstack([places, np.interp(along, (0, 1), radii), np.tile(np.array(color), (len(along), 1))]))
            return places[-1]

        for side in (1, -1):  # it faces -Y
            knee = limb(
                (0.085 * side, 0, 0.92),
                (side * (0.2 + 0.12 * next(waves)), 0.35 * next(waves) - 0.1, -1),
                0.42,
                (0.1, 0.062),
                trousers,
            )
            ankle = limb(knee, (0.08 * side, 0.2 + 0.2 * next(waves), -1), 0.41, (0.062, 0.042), trousers)
            limb(ankle - (0, -0.03, 0.04), (0.2 * side, -1, -0.1), 0.19, (0.046, 0.036), _SHOES)
            for across in (0.06, 0.02):
                limb((across * side, 0, 1.02), (0.04 * side, 0, 1), 0.34, (0.108, 0.118), shirt)
            way = side * (0.8 + 0.2 * next(waves)), 0.6 * next(waves), 0.5 * next(waves) - 0.55
            sleeve = limb(
                limb((0, 0, 1.43), (side, 0, -0.1), 0.18, (0.07, 0.06), shirt), way, 0.15, (0.06, 0.052), shirt
            )
            elbow, way = (
                limb(sleeve, way, 0.14, (0.045, 0.04), _SKIN),
                (0.6 * side, 0.3 * next(waves) - 0.5, 0.8 * next(waves)),
            )
            limb(limb(elbow, way, 0.25, (0.042, 0.028), _SKIN), way, 0.1, (0.032, 0.036), _SKIN)
            limb((0.033 * side, -0.073, 1.648), (side, 0, 0), 0.004, (0.014, 0.014), _SHOES)
            limb((0.082 * side, 0, 1.62), (0, 0, 1), 0.02, (0.016, 0.018), _SKIN)
        limb((0, 0, 1.46), (0, 0, 1), 0.1, (0.052, 0.05), _SKIN)
        limb((0, -0.02, 1.59), (0, 0.2, 1), 0.06, (0.07, 0.086), _SKIN)
        limb((0, 0.025, 1.645), (0, -0.4, 1), 0.04, (0.084, 0.087), _HAIR)
        limb((0, -0.09, 1.63), (0, -0.4, -1), 0.022, (0.01, 0.015), _SKIN)
        limb((-0.016, -0.083, 1.575), (1, 0, 0), 0.032, (0.008, 0.008), _LIPS)
        balls = np.concatenate(rows)
        pose = Rotation.from_euler("xyz", (0.1 * next(waves), 0.1 * next(waves), 0.9 * next(waves)))
        balls[:, :3] = pose.apply(balls[:, :3]) + (0.25 * next(waves), 0.25 * next(waves), 0)
        balls[:, 2] -= (balls[:, 2] - balls[:, 3]).min()
        return balls

    def trace(self, pinhole: Pinhole) -> tuple[Array, Array, Array]:
        """Colour [H, W, 3] from 0 to 255, depth, and whether the figure is hit."""
        rays, eye = pinhole.rays(pixel_centres(pinhole.size)).astype(np.float32), pinhole.position.astype(np.float32)
        flat, along = (rays[..., :2] ** 2).sum(2), rays[..., :2] @ eye[:2]
        wall = (np.sqrt(along**2 + flat * (_WALL_M**2 - eye[:2] @ eye[:2])) - along) / flat
        depth, owner = np.minimum(wall, -eye[2] / np.minimum(rays[..., 2], -1e-3)), np.full(wall.shape, -1)
        balls = self.balls()
        for index, ball in enumerate(balls[: 0 if self.seconds is None else None]):
            x, y, z = pinhole.matrix @ pinhole.camera_from_world @ (*ball[:3], 1)
            reach = 1.3 * ball[3] * pinhole.focal[0] / z + 1
            box = tuple(slice(max(int(at / z - reach), 0), max(int(at / z + reach + 1), 0)) for at in (y, x))
            squares = (rays[box] ** 2).sum(2)
            middle = rays[box] @ (ball[:3] - eye) / squares
            half = middle**2 - (np.sum((ball[:3] - eye) ** 2) - ball[3] ** 2) / squares
            is_hit = (half > 0) & ((own := middle - np.sqrt(abs(half))) < depth[box])
            depth[box][is_hit], owner[box][is_hit] = own[is_hit], index
        points, is_hit = eye + rays * depth[..., None], owner >= 0
        texels = (points @ _TO_TEXELS + 512).astype(int) % 1024
        colors = 150 + points @ _TO_TINT + pattern(0)[texels[..., 0], texels[..., 1]] / 2
        own = balls[owner[is_hit]]
        light = 0.8 + 0.25 * (points[is_hit] - own[:, :3]) @ (0.3, -0.4, 0.85) / own[:, 3]
        weave = pattern(1)[*(points[is_hit] @ [[250, 0], [120, 60], [0, 300]]).astype(int).T % 1024]
        colors[is_hit] = (own[:, 4:] + 0.35 * weave * (own[:, 4:5] != _SKIN[0])) * light[:, None]
        return colors.clip(0, 255), depth, is_hit

    def photo(self, pinhole: Pinhole) -> Image.Image:
        return antialiased(lambda size: self.trace(pinhole.resized(size))[0], pinhole.size)
