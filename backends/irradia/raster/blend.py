"""Blends projected splats front to back, on the CPU or on CUDA with only a driver.

A lane takes a whole tile, with its pixels unrolled. So a splat is fetched once for 16 pixels, and its
gradient is summed over them with no exchange between lanes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..gi import interrupt
from ..gi.arrays import Float, Int32, UInt32, dr, mi, read_row, uniform
from .projection import DEPTH, FEATURES, LEAST_ALPHA, WIDTH
from .tiles import SIDE, Lists, Tiling

MOST_ALPHA, OPAQUE = 0.999, 1e-4  # a pixel takes no more splats once it passes less light than that
_PIXELS = SIDE * SIDE
_KEPT_BATCHES = 16  # for the backward pass, which lists the rest again
Row = list[Float]


def _tiled(image: Tensor) -> Tensor:
    """[H, W, C] to [tiles, C, pixels]."""
    image = pad(image, (0, 0, 0, -image.shape[1] % SIDE, 0, -image.shape[0] % SIDE))
    rows, columns, channels = image.shape[0] // SIDE, image.shape[1] // SIDE, image.shape[2]
    return image.reshape(rows, SIDE, columns, SIDE, channels).permute(0, 2, 4, 1, 3).reshape(-1, channels, _PIXELS)


def _whole(tiles: Tensor, tiling: Tiling, size: tuple[int, int]) -> Tensor:
    image = tiles.reshape(tiling.rows, tiling.columns, -1, SIDE, SIDE).permute(0, 3, 1, 4, 2)
    return image.reshape(tiling.rows * SIDE, tiling.columns * SIDE, -1)[: size[1], : size[0]]


class _Lanes:
    """One batch of splats over a state of [tiles, C, pixels], whose first channel is the light that still passes."""

    def __init__(self, tiling: Tiling, lists: Lists, state: Tensor) -> None:
        self._tiling, self._state, self._splats = tiling, state, Int32(pad(lists.splats, (0, 4)))
        self._used = lists.tiles[:, 0].long()
        table = Int32(pad(lists.tiles, (0, 0, 0, 1)).reshape(-1))  # with an idle lane, so that there are at least two
        self._lane = dr.arange(UInt32, len(self._used) + 1)
        self.tile, self.start, self.end, _ = map(UInt32, dr.gather(mi.Vector4i, table, self._lane))
        columns = uniform(tiling.columns, UInt32)
        self._corner = [Float(index * SIDE) + 0.5 for index in (self.tile % columns, self.tile // columns)]

    def load(self, tiles: Tensor) -> Row:
        return read_row(Float(tiles.reshape(-1)), tiles[0].numel(), self.tile)

    def goes_on(self, index: UInt32, state: Row) -> Any:
        clearest = state[0]
        for passing in state[1:_PIXELS]:
            clearest = dr.maximum(clearest, passing)
        return (index < self.end) & (clearest > OPAQUE) & interrupt.may_go_on(self._lane)

    def splat(self, index: UInt32) -> tuple[UInt32, Row]:
        splat = UInt32(dr.gather(Int32, self._splats, index))
        return splat, read_row(self._tiling.splats, WIDTH, splat)

    def pixels(self, splat: Row, state: Row) -> Iterator[tuple[int, Float, Float, Float]]:
        """Each pixel's index, its offset from the splat, and the splat's alpha there before the cap."""
        x, y, a, b, c, opacity = splat[:6]
        dxs, dys = ([corner - centre + i for i in range(SIDE)] for corner, centre in zip(self._corner, (x, y), strict=True))
        along = [-0.5 * a * dx * dx for dx in dxs]
        for row, dy in enumerate(dys):
            slope, level = -b * dy, -0.5 * c * dy * dy
            for column, dx in enumerate(dxs):
                alpha, pixel = opacity * dr.exp(dr.fma(slope, dx, along[column] + level)), row * SIDE + column
                yield pixel, dx, dy, dr.select((alpha >= LEAST_ALPHA) & (state[pixel] > OPAQUE), alpha, 0)

    def store(self, state: Row) -> None:
        target = dr.empty(Float, dr.width(self._lane) * len(state))
        dr.scatter(target, mi.ArrayXf(state), self._lane)
        dr.eval(target)
        interrupt.check()
        self._state.flatten(1).index_copy_(0, self._used, target.torch().reshape(-1, len(state))[:-1])


def _forward(lanes: _Lanes, state: Tensor, limits: Tensor | None) -> None:
    """The state's channels: the light that passes, then the sums of the features."""
    farthest = None if limits is None else lanes.load(limits)

    def step(index: UInt32, state: Row) -> tuple[UInt32, Row]:
        (_, splat), after = lanes.splat(index), list(state)
        for pixel, _, _, alpha in lanes.pixels(splat, state):
            weight = dr.minimum(alpha, MOST_ALPHA) * state[pixel]
            weight = dr.select(splat[DEPTH] < farthest[pixel], weight, 0) if farthest else weight
            after[pixel] = state[pixel] - weight
            for channel, feature in enumerate(splat[FEATURES], 1):
                after[channel * _PIXELS + pixel] = dr.fma(weight, feature, state[channel * _PIXELS + pixel])
        return index + 1, after

    lanes.store(dr.while_loop((lanes.start, lanes.load(state)), lanes.goes_on, step, mode="symbolic")[1])


def _backward(lanes: _Lanes, state: Tensor, outer: Tensor, gradients: Float) -> None:
    """The state's channels: the light that passes, and what all that lies behind adds to the objective."""
    wanted = lanes.load(outer)

    def step(index: UInt32, state: Row) -> tuple[UInt32, Row]:
        (which, splat), after = lanes.splat(index), list(state)
        features, moments = [Float(0)] * 4, [Float(0)] * 6
        for pixel, dx, dy, raw in lanes.pixels(splat, state):
            alpha, passing = dr.minimum(raw, MOST_ALPHA), state[pixel]
            weight, worth = alpha * passing, Float(0)
            for channel, feature in enumerate(splat[FEATURES]):
                worth = dr.fma(feature, wanted[channel * _PIXELS + pixel], worth)
                features[channel] = dr.fma(weight, wanted[channel * _PIXELS + pixel], features[channel])
            behind = state[_PIXELS + pixel] - weight * worth
            after[pixel], after[_PIXELS + pixel] = passing - weight, behind
            by_power = dr.select(raw < MOST_ALPHA, weight * worth - alpha * behind * dr.rcp(1 - alpha), 0)
            by_x, by_y = by_power * dx, by_power * dy
            terms = by_power, by_x, by_y, by_x * dx, by_x * dy, by_y * dy
            moments = [total + term for total, term in zip(moments, terms, strict=True)]
        (total, x, y, xx, xy, yy), (a, b, c, opacity) = moments, splat[2:6]
        row = [a * x + b * y, b * x + c * y, -0.5 * xx, -xy, -0.5 * yy, total / opacity, *features, Float(0), Float(0)]
        dr.scatter_add(gradients, mi.ArrayXf(row), which)
        return index + 1, after

    lanes.store(dr.while_loop((lanes.start, lanes.load(state)), lanes.goes_on, step, mode="symbolic")[1])


def _batches(tiling: Tiling, state: Tensor, known: list[Lists]) -> Iterator[_Lanes]:
    for index, batch in enumerate(tiling.batches()):
        if index < len(known):
            lists = known[index]
        elif (is_open := state[:, 0].amax(dim=1) > OPAQUE).any():
            lists = tiling.lists(batch, is_open.int())
            known += [lists] * (index < _KEPT_BATCHES)
        else:
            return
        if len(lists.tiles):
            yield _Lanes(tiling, lists, state)


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, size: tuple[int, int], limit: Tensor | None) -> Tensor:
        ctx.tiling, ctx.lists, ctx.count = Tiling(projected.detach(), size), [], len(projected)
        ctx.clear = _tiled(projected.new_ones(size[1], size[0], 1))
        state, limits = pad(ctx.clear, (0, 0, 0, 4)), None if limit is None else _tiled(limit[..., None]).contiguous()
        for lanes in _batches(ctx.tiling, state, ctx.lists):
            _forward(lanes, state, limits)
        ctx.save_for_backward(state)
        return _whole(state, ctx.tiling, size)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None, None]:
        (result,), outer = ctx.saved_tensors, _tiled(outer)
        state = torch.cat([ctx.clear, (result * outer).sum(dim=1, keepdim=True)], dim=1)
        gradients, features = dr.zeros(Float, ctx.count * WIDTH), outer[:, 1:].contiguous()
        for lanes in _batches(ctx.tiling, state, ctx.lists):
            _backward(lanes, state, features, gradients)
        return gradients.torch().reshape(-1, WIDTH), None, None


def blend(projected: Tensor, size: tuple[int, int], limit: Tensor | None = None) -> Tensor:
    """[H, W, 5]: the light that passes, then colour and depth, each weighted by alpha."""
    if not len(projected):
        return pad(projected.new_ones(size[1], size[0], 1), (0, 4)) + projected.sum()
    return _Blend.apply(projected.contiguous(), size, limit)
