"""A few steps of refinement against the cameras' own pictures. More would fit those at the cost of other views."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ...raster.projection import Gaussians
from ..pinhole import Pinhole
from ..refine import adam_step
from ..scores import shot

_RATES = 0.15, 0.05, 0.3, 0.03  # of offsets in each splat's size, scales' logarithms, opacities' logits, and colour


@torch.enable_grad()
def polished(start: Gaussians, views: Sequence[tuple[Pinhole, Tensor]], steps: int) -> Gaussians:
    """Each step takes in all of the views, whose pictures are [4, H, W] with the mask last."""
    units = start.scales.median(1, keepdim=True).values
    values = torch.zeros_like(start.positions), start.scales.log(), start.opacities.logit(0.02), start.sh
    offsets, log_scales, logits, sh = free = [each.clone().requires_grad_() for each in values]
    means, squares = ([torch.zeros_like(each) for each in free] for _ in "ms")

    def now() -> Gaussians:
        return Gaussians(start.positions + offsets * units, log_scales.exp(), start.rotations, logits.sigmoid(), sh)

    for step in range(1, steps + 1):
        for pinhole, picture in views:
            color, alpha = shot(now(), pinhole, 3)
            ((color - picture[:3] * picture[3]).square().sum() + 0.5 * (alpha - picture[3]).square().sum()).backward()
        for value, mean, square, rate in zip(free, means, squares, _RATES, strict=True):
            adam_step(value, mean, square, torch.tensor(step), rate * min((4 / steps) ** 0.5, 1))
    return now()
