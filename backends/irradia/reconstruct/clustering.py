"""k-means on the device, with the same result each time."""

from __future__ import annotations

import torch
from torch import Tensor

from ..gi.dense import product


def nearest(points: Tensor, centres: Tensor) -> Tensor:
    """[N] indices, from [N, C] and [K, C]."""
    lengths = centres.square().sum(1)
    return torch.cat([product(part, -2 * centres, lengths).min(1).indices for part in points.split(4096)])


def k_means(points: Tensor, count: int, rounds: int = 8) -> Tensor:
    """[at most count, C] centres."""
    centres = points[torch.randperm(len(points), generator=torch.Generator().manual_seed(0))[:count]]
    for _ in range(rounds):
        label = nearest(points, centres)
        members = label.bincount(minlength=len(centres))[:, None]
        centres = torch.where(members > 0, torch.zeros_like(centres).index_add(0, label, points) / members, centres)
    return centres
