"""Photographs generated scenes as a person would: along a path, with a camera's noise and changing exposure."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from ... import srgb
from ...gi.renderer import Budget, Renderer
from ...gi.training import looks, scenes
from ...scene import data
from ...scene.data import Array, Camera, Scene, Tile
from ..pinhole import Pinhole
from ..views import View, Views

_BUDGET = Budget(4, 2**15)
_POINTS = 60  # sparse ones from each view


def shoot(renderer: Renderer, scene: Scene, pinhole: Pinhole) -> tuple[Array, Array]:
    """Radiance [H, W, 3] and depth [H, W], with row 0 at the top."""
    (left, top), (right, bottom) = pinhole.centre / pinhole.focal, (pinhole.size - pinhole.centre) / pinhole.focal
    camera = Camera(pinhole.world_from_camera * (1, -1, -1, 1), (-left, right, -bottom, top), clip_m=(0.02, 500))
    image = np.zeros((*pinhole.size[::-1], 5), np.float32)
    for tile in renderer.render(scene, data.View(camera, pinhole.size, passes=["depth"]), _BUDGET):
        if isinstance(tile, Tile):
            part = np.dstack([tile.passes["color"], tile.passes["depth"]])
            image[tile.y : tile.y + part.shape[0], tile.x : tile.x + part.shape[1]] = part
    return image[::-1, :, :3], image[::-1, :, 4]


def aimed(eye: Array, target: Array, focal: float, size: tuple[int, int]) -> Pinhole:
    rotation = (scenes.looking(eye, target)[:3, :3] * (1, -1, -1)).T
    return Pinhole(np.column_stack([rotation, -rotation @ eye]), np.full(2, focal), np.divide(size, 2), size)


def _path(random: Generator, first: Pinhole, depth: Array, count: int) -> list[Pinhole]:
    """An arc around something in view, or a walk."""
    height, width = depth.shape
    reach = float(np.clip(np.median(depth[height // 3 : -height // 3, width // 3 : -width // 3]), 1, 12))
    ahead, pinholes = first.rotation[2] * reach, []
    pivot, is_walk = first.position + ahead, random.random() < 0.3
    sweep, nearer, raised = random.uniform(0.5, 1.8), random.uniform(0.35, 0.8), random.uniform(0, 0.6)
    for along in np.linspace(-0.5, 0.5, count):
        if is_walk:
            eye = first.position + ahead * (along + 0.5) * (0.75, 0.75, 0) + random.normal(0, 0.02 * reach, 3)
            target = eye + ahead + random.normal(0, 0.1 * reach, 3)
        else:
            away = Rotation.from_euler("z", along * sweep).apply(-ahead) * nearer * random.uniform(0.8, 1.2)
            eye = pivot + away + (0, 0, min(nearer * reach * raised * random.uniform(0.5, 1.2), 0.4 * reach))
            target = pivot + random.normal(0, 0.04 * reach, 3)
        pinholes.append(aimed(eye, target, first.focal[0], first.size))
    return pinholes


def _developed(random: Generator, radiance: Array, softness: float, noise: float) -> Array:
    encoded = srgb.from_linear(np.tanh(np.maximum(gaussian_filter(radiance, (softness, softness, 0)), 0)))
    pixels = np.dstack([encoded + random.normal(0, noise, encoded.shape), np.ones(encoded.shape[:2])])
    return (pixels * 255).round().clip(0, 255).astype(np.uint8)


def photograph(renderer: Renderer, seed: int, count: int, longest: int, folder: Path) -> Views | None:
    """None if the path leads through walls or into the dark."""
    random, (scene, camera) = np.random.default_rng([seed, 1]), scenes.generate(seed, looks.patterned)
    size = (longest, longest * 3 // 4)[:: 1 if random.random() < 0.75 else -1]
    eye, ahead = camera.world_from_camera[:3, 3], -camera.world_from_camera[:3, 2]
    first = aimed(eye, eye + ahead, longest * random.uniform(0.65, 1.4), (size[0], size[1]))
    path = _path(random, first, shoot(renderer, scene, first.resized((64, 64)))[1], count)
    shots = []
    for pinhole in path:
        radiance, depth = shoot(renderer, scene, pinhole)
        if np.percentile(depth, 20) > 0.3 and np.median(radiance) > 1e-3:
            shots.append((pinhole, radiance, depth))
    levels = np.array([np.percentile(radiance, 70) for _, radiance, _ in shots])
    usual = np.median(levels) if shots else 1
    shots = [each for each, level in zip(shots, levels, strict=True) if 0.3 < level / usual < 3]
    if len(shots) < 0.7 * count:
        return None

    points = []
    for pinhole, _, depth in shots:
        pixels = random.integers(pinhole.size, size=(_POINTS, 2))
        rays = pinhole.rays(pixels + 0.5)
        depths = depth[pixels[:, 1], pixels[:, 0]]
        points.append((pinhole.position + rays * depths[:, None])[depths < 60])
    found, views = np.concatenate(points), []
    gain, flicker, shake = random.uniform(0.25, 0.7) / usual, 0.2 * random.random() ** 2, 0.7 * random.random() ** 2
    softness, noise = random.uniform(0, 0.5), random.uniform(0.001, 0.012)
    for index, (pinhole, radiance, depth) in enumerate(shots):
        pixels, depths = pinhole.project(found)
        column, row = (pixels * (depths > 0)[:, None]).astype(int).T
        exposed = radiance * gain * np.exp(random.normal(0, flicker) + random.normal(0, flicker / 5, 3))
        np.save(file := folder / f"{index:04}.npy", _developed(random, exposed, softness, noise))
        solved = Pinhole(
            pinhole.camera_from_world, pinhole.focal, pinhole.centre + random.normal(0, shake, 2), pinhole.size
        )
        views.append(View(file.stem, solved, file, np.flatnonzero(abs(depth[row, column] - depths) < 0.03 * depths)))
    return Views(views, found)
