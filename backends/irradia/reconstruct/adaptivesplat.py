"""AdaptiveSplat's allocation: wavelet texture energy, SuperClusters, and a budget shared out by region.

Departures from the paper:
- The energy has three levels of Haar detail, not one. At a small budget the first alone measures mostly noise.
- The paper thins whole clusters to a tenth, the plainest first. Here every cluster's density follows its energy, so any
  budget is met exactly, and within a cluster it leans towards edges and towards what many views see.
- Survivors come from an ordered dither, so that they lie evenly, and a smaller budget's are among a larger one's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
import pywt
import torch
from torch import Tensor

from ..gi.arrays import DEVICE
from .clustering import k_means, nearest
from .filling import blur
from .maps import Maps
from .overlap import Surface, candidates
from .views import Views, resize, size_of, unproject

CLUSTERS = 300
_SAMPLE = 40_000
_FLOOR = 0.004  # the energy of a blank wall
_DITHER_BITS = 10


def texture_energy(picture: Tensor, size: tuple[int, int]) -> Tensor:
    """[H, W] at that size, from [C, H, W]: about the contrast between neighbouring pixels."""
    levels = pywt.wavedec2(picture[:3].cpu().numpy(), "haar", level=3)[:0:-1]
    parts = [np.sqrt(3 * np.square(bands).mean(axis=(0, 1))) / 2.8**depth for depth, bands in enumerate(levels)]
    return sum(resize(torch.from_numpy(part).to(DEVICE)[None], size)[0] for part in parts) / 3  # type: ignore[return-value]


@torch.inference_mode()
def weigh(views: Views, maps: Maps, report: Callable[[float], None]) -> None:
    """From the maps "surface" to the maps "demand", [1, H, W]: how densely each spot wants splats, up to a factor."""
    middle, unit = np.median(views.points, axis=0).tolist(), views.distance

    def described(index: int) -> tuple[Surface, Tensor]:
        """With [H, W, 6]: position, drawn in where it is far, and colour."""
        surface, view = Surface(*maps.get("surface", index)), views.views[index]
        place = (unproject(surface.nearness, view.pinhole) - surface.nearness.new_tensor(middle)) / unit
        color = view.picture(size_of(surface.nearness))[:3].permute(1, 2, 0)
        return surface, torch.cat([place * (1 + place.square().sum(2, keepdim=True) / 16) ** -0.5, color], 2)

    def energy(index: int) -> Tensor:
        nearness = maps.get("surface", index)[0]
        steps = torch.hypot(*torch.gradient(nearness.log())).clamp(0.03, 0.1) - 0.03  # outlines need splats too
        return (texture_energy(views.views[index].picture(), size_of(nearness)) + 0.3 * steps)[None]

    samples = []
    for index in range(count := len(views.views)):
        maps.ensure("energy", index, energy)
        surface, rows = described(index)
        rows = torch.cat([rows, maps.get("energy", index)[0, ..., None]], 2)[surface.is_candidate > 0]
        samples.append(rows[:: len(rows) * count // _SAMPLE + 1].clone())
        report(0.6 * (index + 1) / count)
    sample = torch.cat(samples)
    centres = k_means(sample[:, :6], CLUSTERS)
    label = nearest(sample[:, :6], centres)
    energies = label.bincount(sample[:, 6], len(centres)) / label.bincount(minlength=len(centres)).clamp(min=1)

    def demand(index: int) -> Tensor:
        (surface, rows), local = described(index), maps.get("energy", index)
        regional = energies[nearest(rows[::2, ::2].flatten(0, 1), centres)].reshape(1, *rows[::2, ::2].shape[:2])
        regional = resize(regional.float(), size_of(local))
        return (regional + _FLOOR) ** 0.4 * (blur(local, 1) + _FLOOR) ** 0.7 * blur(surface.audience, 3).sqrt()

    for index in range(count):
        maps.ensure("demand", index, demand)
        report(0.6 + 0.4 * (index + 1) / count)
    maps.discard("energy")


@cache
def _bayer() -> Tensor:
    y = (x := torch.arange(2**_DITHER_BITS, device=DEVICE).int())[:, None]
    rank = x * y * 0
    for bit in range(_DITHER_BITS):
        rank = rank << 2 | ((x ^ y) >> bit & 1) << 1 | y >> bit & 1
    return (rank + 0.5) / 4**_DITHER_BITS


def dither(size: Sequence[int], corner: Sequence[int]) -> Tensor:
    """[H, W] from 0 to 1: the part of an endless Bayer pattern that starts at this corner."""
    x, y = (torch.arange(at, at + side, device=DEVICE) % 2**_DITHER_BITS for at, side in zip(corner, size, strict=True))
    return _bayer().index_select(0, y).index_select(1, x)


def ranks(surface: Surface, demand: Tensor, picture: Tensor, index: int) -> Tensor:
    """[H, W] at the picture's size. A budget keeps the lowest of all views; what is no candidate has infinity."""
    pattern = dither(size_of(picture), (index * -211, index * -397))  # or every view would keep its corner
    return torch.where(candidates(surface, picture), pattern / resize(demand, size_of(picture))[0], torch.inf)


def cut_off(all_ranks: Iterable[Tensor], budget: int) -> float:
    """Ranks below this survive. Memory is that of the budget."""
    kept, limit = np.zeros(0, np.float32), np.inf
    for each in all_ranks:
        kept = np.concatenate([kept, each[each < limit].cpu().numpy()])
        if len(kept) > budget:
            kept = np.partition(kept, budget)[: budget + 1]
            limit = float(kept[budget])
    return limit
