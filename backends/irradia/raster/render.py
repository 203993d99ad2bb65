"""The rasteriser's one interface."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..scene.data import Array, Camera
from . import with_gsplat
from .blend import blend
from .projection import CENTRE, OPACITY, REACH, WIDTH, Gaussians, project


@dataclass
class Raster:
    """Row 0 is the bottom. Colour and depth are weighted by alpha; divide by it for their plain values."""

    color: Tensor  # [H, W, 3], sRGB
    depth: Tensor  # [H, W]: in front of the camera's plane, or from its centre if equirectangular
    alpha: Tensor  # [H, W]


def _wrapped(projected: Tensor, width: int) -> Tensor:
    """With copies of the splats that cross a panorama's seam, on its other side."""
    x, reach, is_seen = projected[:, CENTRE.start], projected[:, REACH.start], projected[:, OPACITY] > 0
    shift = width * torch.eye(WIDTH, device=projected.device)[CENTRE.start]
    return torch.cat(
        [projected, projected[is_seen & (x < reach)] + shift, projected[is_seen & (x + reach > width)] - shift]
    )


def render(
    gaussians: Gaussians | Sequence[tuple[Gaussians, Array]],
    camera: Camera,
    size: tuple[int, int],
    equirectangular: bool = False,
    limit: Tensor | None = None,
    portable: bool = False,
    shrunk: float = 1.0,
) -> Raster:
    """Differentiable in all of the Gaussians' tensors. Several come each with its [4, 4] world_from_object.

    Splats beyond the depths of `limit` [H, W] are hidden; such a picture has no gradients. With
    `portable`, gsplat is not used even where it could be. With `shrunk`, the picture stands for one so many times
    as large that was then reduced.
    """
    placed = [(gaussians, np.eye(4))] if isinstance(gaussians, Gaussians) else gaussians
    with torch.set_grad_enabled(torch.is_grad_enabled() and limit is None):
        parts = [project(each, camera, size, equirectangular, matrix, shrunk) for each, matrix in placed]
        projected = torch.cat(parts) if len(parts) > 1 else parts[0]
        projected = _wrapped(projected, size[0]) if equirectangular else projected
        may_be_gsplat = not portable and limit is None and len(projected) and with_gsplat.is_available()
        if may_be_gsplat and with_gsplat.pairs(projected.detach(), size) < with_gsplat.MOST_PAIRS:
            return Raster(*with_gsplat.blend(projected, size))
        return Raster(*blend(projected, size, limit))
