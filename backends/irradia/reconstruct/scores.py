"""Renders splats from a view, and compares pictures. Those here are [3, H, W], sRGB, from 0 to 1."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d

from ..gi.arrays import DEVICE
from ..lookdev import metrics
from ..raster.projection import Gaussians
from ..raster.render import render
from . import panoramas
from .photos import Photo
from .sphere import FINENESS, NADIR, Lens, Sphere
from .views import View

_C1, _C2 = 0.01**2, 0.03**2
NEAR = 0.005  # of the typical distance


def shot(gaussians: Gaussians, lens: Lens, distance: float, shrunk: float = 1.0) -> tuple[Tensor, Tensor]:
    """Colour over black, and alpha [H, W]."""
    raster = render(gaussians, lens.for_raster(NEAR * distance), lens.size, isinstance(lens, Sphere), shrunk=shrunk)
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


class Truth(NamedTuple):
    lens: Lens
    rows: slice  # of the lens's picture, that are scored
    picture: Tensor  # of those

    def shown_by(self, gaussians: Gaussians, distance: float) -> Tensor:
        return shot(gaussians, self.lens, distance)[0].clamp(0, 1)[:, self.rows]


def truth_of(view: View, photo: Photo) -> Truth:
    """Of a panorama, all but its nadir, as fine as this face of it."""
    if not (view.sphere and photo.band):
        return Truth(view.pinhole, slice(None), view.picture()[:3])
    height = round(min(photo.frame[1], view.pinhole.focal[0] * np.pi / FINENESS))
    rows = slice(round(photo.band[0] * height), round(min(photo.band[1], NADIR) * height))
    picture = torch.from_numpy(panoramas.whole(photo, 2 * height)[rows, :, :3]).to(DEVICE).permute(2, 0, 1) / 255
    return Truth(view.sphere.resized((2 * height, height)), rows, picture)


def compared(pairs: Iterable[tuple[Tensor, Tensor]]) -> dict[str, float]:
    """The means over pictures and their truths."""
    rows = [
        (metrics.psnr(truth.cpu().numpy(), picture.cpu().numpy()), ssim(picture, truth)) for picture, truth in pairs
    ]
    return dict(zip(("psnr", "ssim"), np.mean(rows, axis=0).tolist(), strict=True))


@torch.no_grad()
def score(gaussians: Gaussians, truths: Iterable[Truth], distance: float) -> dict[str, float]:
    return compared((each.shown_by(gaussians, distance), each.picture) for each in truths)
