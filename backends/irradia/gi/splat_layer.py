"""Lays a scene's splats over the picture of its meshes, wherever they lie in front of them."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from .. import srgb
from ..raster.projection import Gaussians
from ..raster.render import render
from ..scene.data import Array, SplatModel, View


class SplatLayer:
    def __init__(self) -> None:
        self._clouds: dict[str, Gaussians] = {}
        self.placed: list[tuple[Gaussians, Array]] = []

    def update(self, models: list[SplatModel]) -> None:
        clouds = {model.cloud.key: model.cloud for model in models}
        self._clouds = {key: self._clouds.get(key) or Gaussians.of(cloud.splats) for key, cloud in clouds.items()}
        self.placed = [(self._clouds[model.cloud.key], model.world_from_object) for model in models]

    def lay_over(self, color: Tensor, depth_m: Tensor, view: View, x: int, y: int) -> None:
        """In place, on the [H, W, 4] colour and [H, W, 1] depth of a part of the view, whose corner is (x, y)."""
        (height, width, _), (left, right, bottom, top) = color.shape, view.camera.window
        wide, high = (right - left) / view.size[0], (top - bottom) / view.size[1]
        window = left + x * wide, left + (x + width) * wide, bottom + y * high, bottom + (y + height) * high
        layer = render(self.placed, replace(view.camera, window=window), (width, height), limit=depth_m[..., 0])
        # Splats are trained to blend in sRGB, so they become linear only as a whole.
        alpha = layer.alpha[..., None]
        linear = srgb.to_linear(layer.color / alpha.clamp(min=1e-6), torch.where)
        color.lerp_(torch.cat([linear * view.exposure, torch.ones_like(alpha)], dim=2), alpha)
        depth_m.copy_(torch.where(alpha > 0.5, layer.depth[..., None] / alpha, depth_m))
