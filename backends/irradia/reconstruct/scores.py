"""Renders splats from a view, and compares pictures. Those here are [3, H, W], sRGB, from 0 to 1."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d

from ..lookdev import metrics
from ..raster.projection import Gaussians
from ..raster.render import render
from .pinhole import Pinhole
from .views import View

_C1, _C2 = 0.01**2, 0.03**2
NEAR = 0.005  # of the typical distance


def shot(gaussians: Gaussians, pinhole: Pinhole, distance: float, shrunk: float = 1.0) -> tuple[Tensor, Tensor]:
    """Colour over black, and alpha [H, W]."""
    raster = render(gaussians, pinhole.for_raster(NEAR * distance), pinhole.size, shrunk=shrunk)
    return raster.color.permute(2, 0, 1), raster.alpha


def _similarity(a: Tensor, b: Tensor, squares: Tensor, products: Tensor) -> Tensor:
    """From local means: of each picture, of the sum of their squares, and of their product."""
    both, each = a * b, a * a + b * b
    return (2 * both + _C1) * (2 * (products - both) + _C2) / ((each + _C1) * (squares - each + _C2))


def ssim(picture: Tensor, truth: Tensor) -> float:
    """Wang et al. 2004, with their 11-pixel Gaussian window."""
    bell = (-((torch.arange(11, device=picture.device) - 5) ** 2) / 4.5).softmax(0).expand(12, 1, 1, 11)
    planes = torch.cat([picture, truth, picture**2 + truth**2, picture * truth])[None]
    return float(_similarity(*conv2d(conv2d(planes, bell, groups=12), bell.mT, groups=12)[0].split(3)).mean())


def block_ssim(picture: Tensor, truth: Tensor) -> Tensor:
    """[3, H / 4 - 1, W / 4 - 1], over 8-pixel squares that overlap by half. It is quick enough for a loss."""
    terms = picture, truth, torch.addcmul(truth * truth, picture, picture), picture * truth
    return _similarity(*(avg_pool2d(avg_pool2d(term, 4), 2, 1) for term in terms))


@torch.no_grad()
def score(gaussians: Gaussians, views: Sequence[View], distance: float) -> dict[str, float]:
    """The means over the views."""
    pairs = ((shot(gaussians, view.pinhole, distance)[0].clamp(0, 1), view.picture()[:3]) for view in views)
    rows = [
        (metrics.psnr(truth.cpu().numpy(), picture.cpu().numpy()), ssim(picture, truth)) for picture, truth in pairs
    ]
    return dict(zip(("psnr", "ssim"), np.mean(rows, axis=0).tolist(), strict=True))
