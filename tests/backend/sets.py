"""Small scenes, built without Blender."""

import numpy as np

from irradia.gi.training import shapes
from irradia.gi.training.scenes import looking, placement
from irradia.scene.data import Camera, Lamp, Limits, Mesh, Model, Scene, Tile, View
from irradia.scene.program import compile_shader
from irradia.scene.surface import shader

UNLIMITED = Limits(128, 128, 128, 128, 128, clamp_indirect=0)


def scene_of(parts, lamps=(), sky=0.0, limits=UNLIMITED):
    """Each part is a mesh, a shader, and the matrices of its instances."""
    models = [Model(str(i), mesh, [i], np.array(places, np.float32)) for i, (mesh, _, *places) in enumerate(parts)]
    materials = [compile_shader(part[1]) for part in parts]
    return Scene(models, materials, list(lamps), compile_shader(shader(emission=sky)), limits)


def view_from(eye, target, size=(64, 64), **options):
    return View(Camera(looking(eye, target), (-0.6, 0.6, -0.6, 0.6), clip_m=(0.01, 100)), size, **options)


def picture(renderer, scene, view, budget=None):
    result = np.full((*view.size[::-1], 3), np.nan, np.float32)
    for tile in renderer.render(scene, view, budget):
        if isinstance(tile, Tile):
            height, width, _ = tile.passes["color"].shape
            result[tile.y : tile.y + height, tile.x : tile.x + width] = tile.passes["color"][..., :3]
    return result


def two_rooms(wall):
    """One shell, split by `wall` at x = 0. The lamp is on the positive side."""
    grey = shader(diffuse=0.7)
    parts = [(shapes.box(), grey, placement((0, 0, 0), (8, 4, 3))), (wall[0], grey, wall[1])]
    return scene_of(parts, [Lamp("POINT", placement((0.5, 0, 0)), (1e4, 1e4, 1e4), radius=0.1)])


def terrain(side):
    """2 * side² unique triangles over 10 x 10 metres."""
    y, x = np.mgrid[: side + 1, : side + 1] * (10 / side) - 5
    positions = np.stack([x, y, 0.4 * np.sin(2 * x) * np.cos(3 * y)], axis=2).reshape(-1, 3).astype(np.float32)
    corner = (np.arange(side)[:, None] * (side + 1) + np.arange(side)).reshape(-1, 1, 1)
    triangles = (corner + np.array([[0, 1, side + 2], [0, side + 2, side + 1]])).reshape(-1, 3).astype(np.uint32)
    return Mesh(positions, triangles, np.zeros(len(triangles), np.int32))
