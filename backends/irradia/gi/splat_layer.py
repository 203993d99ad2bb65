"""Lays a scene's splats over the picture of its meshes, wherever they lie in front of them."""

from __future__ import annotations

from dataclasses import replace
from math import pi

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from .. import srgb
from ..raster.projection import Gaussians
from ..raster.render import Raster, render
from ..scene.data import Array, Ray, SplatModel, View
from .lens import span

_MOST_ROWS = 4096


class SplatLayer:
    def __init__(self) -> None:
        self._clouds: dict[str, Gaussians] = {}
        self.placed: list[tuple[Gaussians, Array]] = []

    def update(self, models: list[SplatModel]) -> None:
        models = [model for model in models if model.visibility & Ray.CAMERA]
        clouds = {model.cloud.key: model.cloud for model in models}
        self._clouds = {key: self._clouds.get(key) or Gaussians.of(cloud.splats) for key, cloud in clouds.items()}
        self.placed = [(self._clouds[model.cloud.key], model.world_from_object) for model in models]

    def lay_over(self, color: Tensor, depth_m: Tensor, view: View, x: int, y: int) -> None:
        """In place, on the [H, W, 4] colour and [H, W, 1] depth of a part of the view, whose corner is (x, y)."""
        layer = (self._flat if view.camera.directions is None else self._panoramic)(depth_m[..., 0], view, x, y)
        # Splats are trained to blend in sRGB, so they become linear only as a whole.
        alpha = layer.alpha[..., None]
        linear = srgb.to_linear(layer.color / alpha.clamp(min=1e-6), torch.where)
        color.lerp_(torch.cat([linear * view.exposure, torch.ones_like(alpha)], dim=2), alpha)
        depth_m.copy_(torch.where(alpha > 0.5, layer.depth[..., None] / alpha, depth_m))

    def _flat(self, depth_m: Tensor, view: View, x: int, y: int) -> Raster:
        (height, width), (left, right, bottom, top) = depth_m.shape, view.camera.window
        wide, high = (right - left) / view.size[0], (top - bottom) / view.size[1]
        window = left + x * wide, left + (x + width) * wide, bottom + y * high, bottom + (y + height) * high
        return render(self.placed, replace(view.camera, window=window), (width, height), limit=depth_m)

    def _panoramic(self, depth_m: Tensor, view: View, x: int, y: int) -> Raster:
        """Looks each pixel up in an equirectangular picture. A mesh hides all of a pixel's splats or none."""
        half = round(min(pi * view.size[0] / span(view.camera), _MOST_ROWS))
        whole = render(self.placed, view.camera, (2 * half, half), equirectangular=True)
        sides = zip((x, y), depth_m.shape[::-1], view.size, strict=True)
        centres = ((torch.arange(n, device=depth_m.device) + start + 0.5) * (2 / size) - 1 for start, n, size in sides)
        places = torch.stack(torch.meshgrid(*centres, indexing="xy"), dim=2)
        right, up, back, inside = _looked_up(depth_m.new_tensor(view.camera.directions), places, corners=True)
        places = torch.stack([right.atan2(-back) / pi, up.atan2(right.hypot(back)) * 2 / pi], dim=2)
        found = _looked_up(torch.dstack([whole.color, whole.depth, whole.alpha]), places, corners=False)
        found *= (inside >= 0) & (found[3] <= depth_m * found[4])
        return Raster(found[:3].permute(1, 2, 0), found[3], found[4])


def _looked_up(image: Tensor, places: Tensor, corners: bool) -> Tensor:
    """[C, H, W], from an image [.., .., C] at [H, W, 2] places that run from -1 to 1."""
    return grid_sample(image.permute(2, 0, 1)[None], places[None], padding_mode="border", align_corners=corners)[0]
