"""Spreads sure values into the pixels around them, as far as the next edge in the picture."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

_EDGE = 0.035  # a step in colour that halves the link between two pixels


def blur(planes: Tensor, radius: int) -> Tensor:
    """[..., H, W], by a box."""
    flat = pad(planes.reshape(-1, *planes.shape[-2:]), (radius,) * 4, "replicate")
    return (
        flat.unfold(1, 2 * radius + 1, 1)
        .mean(3)
        .mT.contiguous()
        .unfold(1, 2 * radius + 1, 1)
        .mean(3)
        .mT.reshape(planes.shape)
    )


def spread(values: Tensor, weight: Tensor, color: Tensor, sweeps: int = 6) -> Tensor:
    """Balances keeping to `values` [C, H, W], by `weight` [H, W], against equalling like neighbours, by 1 each."""
    pulled = values * weight
    if min(weight.shape) > 4:
        total, small, tint = (avg_pool2d(each, 2, ceil_mode=True) for each in (pulled, weight[None], color))
        coarse = spread(total / (small + 1e-20), 4 * small[0], tint, min(sweeps + 4, 14))
        result = interpolate(coarse[None], weight.shape, mode="bilinear")[0]
    else:
        result = (pulled.sum((1, 2), keepdim=True) / (weight.sum() + 1e-20)).expand_as(values)
    down, across = (1 / (1 + (color.diff(dim=axis).abs().mean(0) / _EDGE) ** 3) + 1e-4 for axis in (1, 2))
    links = [pad(across, (1, 0)), pad(across, (0, 1)), pad(down, (0, 0, 1, 0)), pad(down, (0, 0, 0, 1))]
    scale = 1 / (weight + links[0] + links[1] + links[2] + links[3])
    left, right, above, below = (link * scale for link in links)
    pulled *= scale
    for _ in range(sweeps):
        around = pad(result, (1, 1, 1, 1))
        result = torch.addcmul(pulled, left, around[:, 1:-1, :-2]).addcmul_(right, around[:, 1:-1, 2:])
        result.addcmul_(above, around[:, :-2, 1:-1]).addcmul_(below, around[:, 2:, 1:-1])
    return result
