"""A few large, far splats in the colours around, so that no hole or edge of the capture shows black."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, normalize

from ..gi.arrays import DEVICE
from ..raster.projection import Gaussians
from ..splats.harmonics import C0
from .completion import FARTHEST
from .overlap import Surface
from .views import View, size_of, unproject

MOST = 300
_FOCUS = 40.0  # of the lobe over which a splat takes its colour
_GRID = 12


def glimpse(view: View, surface: Surface) -> Tensor:
    """[_GRID², 8]: directions, colours, alpha, and a weight that favours what is far and uncertain."""
    place = unproject(surface.nearness, view.pinhole) - surface.nearness.new_tensor(view.pinhole.position)
    weight = 1.02 - surface.confidence
    planes = torch.cat([normalize(place, dim=2).permute(2, 0, 1), view.picture(size_of(weight)) * weight, weight[None]])
    rows = adaptive_avg_pool2d(planes, _GRID).flatten(1).T
    return torch.cat([rows[:, :3], rows[:, 3:7] / rows[:, 7:], rows[:, 7:]], 1)


def backdrop(glimpses: Tensor, middle: Tensor, distance: float, count: int) -> Gaussians:
    """At most `count`, and none where the photos are masked or never look."""
    step = torch.arange(count, device=DEVICE) + 0.5
    height, turn = 1 - 2 * step / count, step * math.pi * (3 - 5**0.5)
    ring = (1 - height**2).sqrt()
    outward = torch.stack([ring * turn.cos(), ring * turn.sin(), height], 1)
    cosines = outward @ glimpses[:, :3].T
    shown = (_FOCUS * cosines + glimpses[:, 7].log()).softmax(1) @ glimpses[:, 3:7]
    is_kept = (cosines.amax(1) > 0.8) & (shown[:, 3] > 0.98) & (glimpses[:, 6].mean() > 0.9)
    radius, (x, y, z) = 1.5 * FARTHEST * distance, outward[is_kept].T
    scales = (x.new_tensor([1, 1, 0.02]) * radius * min(2.7 / max(count, 1) ** 0.5, 0.4)).repeat(len(x), 1)
    rotations, sh = torch.stack([1 + z, -y, x, 0 * z], 1), (shown[is_kept, None, :3] - 0.5) / C0
    return Gaussians(middle + radius * outward[is_kept], scales, rotations, torch.full_like(x, 0.99), sh)
