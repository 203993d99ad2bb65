"""Turns a checkpoint's Gaussian head's output into splats, as AnySplat and AdaptiveSplat do."""

from __future__ import annotations

import math

from torch import Tensor
from torch.nn.functional import normalize, softplus

from ...raster.projection import Gaussians

VOXEL = 0.002  # in the network's units, in which a scene is about 1 across


def merged(positions: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """One of each for every voxel, from [N, 3] and the head's [N, C], by a softmax over its last channel."""
    voxel, weight = (positions / VOXEL).round().int().unique(dim=0, return_inverse=True)[1], rows[:, -1]
    count = int(voxel.max()) + 1
    share = (weight - weight.new_zeros(count).scatter_reduce(0, voxel, weight, "amax", include_self=False)[voxel]).exp()
    share = (share / (share.new_zeros(count).index_add(0, voxel, share)[voxel] + 1e-6))[:, None]
    positions, rows = (
        each.new_zeros(count, each.shape[1]).index_add(0, voxel, each * share) for each in (positions, rows)
    )
    return positions, rows


def gaussians(positions: Tensor, rows: Tensor) -> Gaussians:
    """Harmonics above degree 3, which no splat file holds, are dropped. The head damps them 2,560-fold."""
    sh = rows[:, 8:-1].unflatten(1, (3, -1)).mT[:, :16]
    damping = sh.new_tensor([0.1 * 0.25 ** math.isqrt(band) if band else 1 for band in range(sh.shape[1])])
    scales = (0.001 * softplus(rows[:, 1:4])).clamp(max=0.3)
    return Gaussians(positions, scales, normalize(rows[:, 4:8]).roll(1, 1), rows[:, 0].sigmoid(), sh * damping[:, None])
