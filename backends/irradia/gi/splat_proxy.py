"""Splats as glowing facets that every ray but the camera's can hit, so that they light and shade meshes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .. import srgb
from ..scene.data import Array, Mesh, Model, Ray, Scene
from ..scene.expression import attribute
from ..scene.program import compile_shader
from ..scene.surface import shader
from ..splats.data import Splats
from ..splats.transform import matrices

_CELLS_PER_RADIUS = 14  # of the sphere that holds half the splats; beyond it, cells double with the distance
_MOST_SPLATS = 300_000  # a sample of so many stands for all
_HALF_SIDE = 1.3 * np.sqrt(3)  # in standard deviations; facets overlap, so that no light leaks between them
_LEAST_COVER = 0.2  # of a facet by its splats; thinner ones are haze
_COLOR = "splats:"
# Shadow rays would count facets twice where they overlap.
_GLOW = replace(compile_shader(shader(emission=attribute(_COLOR))), is_sampled=False)


def facets(splats: Splats) -> Mesh | None:
    """One for each cell that holds enough, in the plane that fits its splats."""
    stride = len(splats) // _MOST_SPLATS + 1
    splats = (
        splats[np.random.default_rng(0).integers(len(splats), size=len(splats) // stride)] if stride > 1 else splats
    )
    if splats.is_points or not len(splats):
        return None
    area = (
        2 * np.pi * np.sort(splats.scales.astype(float), axis=1)[:, 1:].prod(axis=1) * splats.opacities * stride + 1e-30
    )
    middle = np.median(splats.positions, axis=0)
    offsets = (splats.positions - middle).astype(float)
    distance = np.linalg.norm(offsets, axis=1)
    radius = max(np.median(distance), 1e-9)
    level = np.floor(np.log2(np.maximum(distance / radius, 1)))
    cells = np.floor(offsets * (_CELLS_PER_RADIUS / radius / 2**level)[:, None] + 0.37)
    cell = np.unique((cells + 128) @ (1, 2**8, 2**16) + level * 2**24, return_inverse=True)[1]
    total = np.bincount(cell, area)

    def mean(values: Array) -> Array:
        return np.column_stack([np.bincount(cell, area * column) / total for column in values.reshape(len(cell), -1).T])

    centres, axes = mean(offsets), matrices(splats.rotations) * splats.scales[:, None].astype(float)
    apart = offsets - centres[cell]
    spread = mean(apart[:, :, None] * apart[:, None] + axes @ axes.transpose(0, 2, 1)).reshape(-1, 3, 3)
    variances, directions = np.linalg.eigh(spread)
    halves = _HALF_SIDE * np.sqrt(variances[:, 1:].clip(0))
    kept = (total > _LEAST_COVER * 4 * halves.prod(axis=1)) & (halves[:, 0] > 0)
    if not kept.any():
        return None
    sides = (directions[:, :, 1:] * halves[:, None])[kept].transpose(0, 2, 1)
    corners = (centres + middle)[kept, None] + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ sides
    triangles = (4 * np.arange(len(corners))[:, None] + (0, 1, 2, 0, 2, 3)).reshape(-1, 3).astype(np.uint32)
    colors = srgb.to_linear(mean(splats.colors)[kept].clip(0), np.where).astype(np.float32)
    positions, slots = corners.reshape(-1, 3).astype(np.float32), np.zeros(len(triangles), np.int32)
    return Mesh(positions, triangles, slots, attributes={_COLOR: colors[triangles // 4]})


class SplatProxies:
    def __init__(self) -> None:
        self._meshes: dict[str, Mesh | None] = {}

    def added_to(self, scene: Scene) -> Scene:
        lighting = [each for each in scene.splats if scene.models and each.visibility & ~int(Ray.CAMERA)]
        clouds = {each.cloud.key: each.cloud for each in lighting}
        self._meshes = {
            key: self._meshes[key] if key in self._meshes else facets(cloud.splats) for key, cloud in clouds.items()
        }
        models = [
            Model(
                f"splats {i}",
                mesh,
                [len(scene.materials)],
                each.world_from_object[None].astype(np.float32),
                each.visibility & ~int(Ray.CAMERA),
            )
            for i, each in enumerate(lighting)
            if (mesh := self._meshes[each.cloud.key])
        ]
        return replace(scene, models=scene.models + models, materials=[*scene.materials, _GLOW]) if models else scene
