"""Decides which view speaks for each surface, so that no surface gets its splats twice.

A pixel is a candidate for a splat unless another view shows the same spot better: larger, more squarely, more surely.
Nor is it one if such a view sees straight through it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d, max_pool2d, pad

from ..gi.arrays import Float, Vec3, dr, grey
from ..gi.fused import Row
from .filling import blur, spread
from .maps import Maps
from .neighbours import Neighbours
from .photos import fitted
from .pinhole import Pinhole
from .views import Views, pixel_grid, resize, size_of
from .witnesses import Sight, Witnesses

_STEEPEST = 5.0  # the tangent of the angle between a ray and its surface's normal
_WITNESS_SIDE = 160
_LEAD = 0.04  # in merit, that another view needs. So two views' parts overlap at their seam


class Surface(NamedTuple):
    """The planes of the map "surface", each [H, W] at the depth map's size."""

    nearness: Tensor
    across: Tensor  # slopes of the nearness's logarithm, per unit of the plane at distance 1
    down: Tensor
    confidence: Tensor
    is_candidate: Tensor
    audience: Tensor  # pixels of all views that show this one
    obstruction: Tensor  # share of the other views that see past it
    clash: Tensor  # how far its colour is from what the others see in its direction
    red: Tensor  # what would bring it to the colour that all views agree on
    green: Tensor
    blue: Tensor


def _slopes(nearness: Tensor, pinhole: Pinhole) -> Tensor:
    """[2, H, W]. The gentler side's, so that a step in depth tilts nothing."""
    slopes, level = [], pad(nearness.log()[None], (1, 1, 1, 1), "replicate")[0]
    for steps, focal in zip((level[1:-1].diff(dim=1).T, level[:, 1:-1].diff(dim=0)), pinhole.focal, strict=True):
        slopes.append(torch.where(steps[1:].abs() < steps[:-1].abs(), steps[1:], steps[:-1]) * focal)
    return blur(torch.stack([slopes[0].T, slopes[1]]).clamp(-_STEEPEST, _STEEPEST), 2)


def _testify(own: Row, sight: Sight, sums: Row) -> Row:
    (_, merit, confidence, *color), (nearness, their_merit, their_confidence, *their_color, nearest) = (
        own[:6],
        sight.shown[:7],
    )
    leeway, difference = 0.04 + 0.14 * (1 - confidence), Vec3(their_color) - Vec3(color)
    is_same = sight.is_inside & (abs(sight.nearness / nearness - 1) < leeway)
    is_ahead = sight.nearness > nearest * (1 + leeway)
    # A splat just outside a picture still reaches into it, the more so the larger it looms.
    is_ahead &= sight.beyond < 1 + dr.clip(0.3 * (sight.zoom - 1), 0, 1)
    is_overruled = is_ahead & (dr.minimum(sight.zoom, 2.5) + 2 * (their_confidence - confidence) > 0.25)
    same, either = Float(is_same), Float(is_same | is_ahead)
    terms = [Float(is_same & (their_merit > merit + _LEAD)), Float(is_overruled), same, either]
    terms += [same * dr.exp(dr.minimum(2 * sight.zoom, 0.5)), Float(is_ahead) * (0.25 + 0.75 * their_confidence)]
    terms += [either * grey(abs(difference)), *(difference * same)]
    return [total + term for total, term in zip(sums, terms, strict=True)]


class Overlap:
    def __init__(self, views: Views, around: list[Neighbours], maps: Maps) -> None:
        self._views, self._around, self._maps = views.views, around, maps
        self._small, self._witnesses = lru_cache(128)(self._shrink), lru_cache(1)(self._summon)

    def _shown(self, index: int) -> Tensor:
        """[6, H, W]: nearness, merit, confidence and colour."""
        view, (nearness, confidence) = self._views[index], self._maps.get("depth", index)
        pinhole = view.pinhole.resized(size := size_of(nearness))
        picture, reach = view.picture(size), max(size) // 50 + 1
        detail = (nearness * view.pinhole.focal[0]).log() - 0.25 * _slopes(nearness, pinhole).square().sum(0).log1p()
        edge = (pixel_grid(size) / nearness.new_tensor(size)[:, None, None] * 2 - 1).pow(4).sum(0)
        is_masked = picture[3] < 0.5  # it says that nothing at all is there
        merit = blur(detail + 0.6 * confidence, reach) - 0.25 * edge
        planes = nearness.masked_fill(is_masked, 1e-20), merit, blur(confidence, 2).masked_fill(is_masked, 2)
        return torch.cat([torch.stack(planes), picture[:3]])

    def _shrink(self, index: int) -> Tensor:
        """With one more plane: the nearest that is around."""
        shown, size = self._maps.get("shown", index), fitted(self._views[index].pinhole.size, _WITNESS_SIDE)
        nearest = adaptive_max_pool2d(max_pool2d(shown[:1], 3, 1, 1), size[::-1])
        return torch.cat([resize(shown, size), nearest])

    def _summon(self, indices: tuple[int, ...]) -> Witnesses:
        return Witnesses([self._views[index].pinhole for index in indices], list(map(self._small, indices)))

    def _surface(self, index: int) -> Tensor:
        shown, view, (nearness, confidence) = (
            self._maps.get("shown", index),
            self._views[index],
            self._maps.get("depth", index),
        )
        size, witnesses = size_of(nearness), self._witnesses(self._around[index].witnesses)
        sums = witnesses.ask(view.pinhole, torch.cat([shown[:3], resize(self._small(index)[3:6], size)]), 10, _testify)
        beaten, overruled, agreeing, seeing, audience, obstruction, clash = sums[:7]
        is_candidate = (blur((beaten == 0).float(), 2) > 0.3) & (overruled <= agreeing * confidence * 0.5)
        shift = resize(sums[7:] / (agreeing + 1), small := size_of(self._small(index)))
        shift = resize(spread(shift, shift.new_full(small[::-1], 0.05), self._small(index)[3:6]), size)
        parts = nearness, *_slopes(nearness, view.pinhole.resized(size)), confidence, is_candidate.float(), audience + 1
        return torch.stack([*parts, obstruction / (seeing + 1), clash / (seeing + 1), *shift])

    @torch.inference_mode()
    def run(self, report: Callable[[float], None]) -> None:
        """From the maps "depth" to the maps "surface"."""
        for index in range(len(self._views)):
            self._maps.ensure("shown", index, self._shown)
        for index in range(len(self._views)):
            self._maps.ensure("surface", index, self._surface)
            report((index + 1) / len(self._views))
        self._maps.discard("shown")


def candidates(surface: Surface, picture: Tensor) -> Tensor:
    """[H, W] bool, at the picture's size."""
    return (resize(surface.is_candidate[None], size_of(picture))[0] > 0.5) & (picture[3] > 0.5)
