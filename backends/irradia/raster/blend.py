"""Blends projected splats front to back, on the CPU or on CUDA with only a driver.

A lane takes a whole tile, with its pixels unrolled. So a splat is fetched once for 16 pixels, and its
gradient is summed over them with no exchange between lanes. Pictures here are planes, [C, H, W], with
sides that are whole tiles.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..gi import interrupt
from ..gi.arrays import Float, Int32, UInt32, dr, mi, read_row, uniform
from ..gi.fused import Row
from .projection import DEPTH, FEATURES, LEAST_ALPHA, WIDTH
from .tiles import SIDE, Lists, Tiling

MOST_ALPHA, OPAQUE = 0.999, 1e-4  # a pixel takes no more splats once it passes less light than that
_PIXELS = SIDE * SIDE
_KEPT_BATCHES = 16  # for the backward pass, which lists the rest again


def _planes(tiling: Tiling, *images: Tensor) -> Float:
    """From [C, H, W] each."""
    planes = images[0].new_empty(sum(map(len, images)), tiling.rows * SIDE, tiling.columns * SIDE)
    (_, height, width), start = images[0].shape, 0
    planes[:, height:] = planes[:, :, width:] = 0
    for image in images:
        planes[start : (start := start + len(image)), :height, :width] = image
    return Float(planes.reshape(-1))


def _tensor(tiling: Tiling, planes: Float) -> Tensor:
    return planes.torch().reshape(-1, tiling.rows * SIDE, tiling.columns * SIDE)


class _Lanes:
    """One batch of splats, over a state whose first plane is the light that still passes."""

    def __init__(self, tiling: Tiling, lists: Lists) -> None:
        self._tiling, self._splats = tiling, Int32(pad(lists.splats, (0, 4)))
        table = Int32(pad(lists.tiles, (0, 0, 0, 1)).reshape(-1))  # with an idle lane, so that there are at least two
        self._lane = dr.arange(UInt32, len(lists.tiles) + 1)
        tile, self.start, self._end, _ = map(UInt32, dr.gather(mi.Vector4i, table, self._lane))
        columns, self._plane = uniform(tiling.columns, UInt32), uniform(tiling.count * SIDE, UInt32)
        column, row = tile % columns, tile // columns
        self._corner = Float(column * SIDE) + 0.5, Float(row * SIDE) + 0.5
        self._lines = [(row * SIDE + line) * columns + column for line in range(SIDE)]

    def _packets(self, count: int) -> list[UInt32]:
        return [self._plane * plane + line for plane in range(count) for line in self._lines]

    def load(self, planes: Float, count: int) -> Row:
        return [value for index in self._packets(count) for value in dr.gather(mi.Vector4f, planes, index)]

    def store(self, planes: Float, values: Row) -> None:
        for start, index in enumerate(self._packets(len(values) // _PIXELS)):
            packet = mi.Vector4f(values[SIDE * start : SIDE * start + SIDE])
            # In any other mode, each of these would run the whole kernel again.
            dr.scatter(planes, packet, index, self.start < self._end, mode=dr.ReduceMode.Permute)
        dr.eval(planes)
        interrupt.check()

    def goes_on(self, index: UInt32, state: Row) -> Any:
        clearest = state[0]
        for passing in state[1:_PIXELS]:
            clearest = dr.maximum(clearest, passing)
        return (index < self._end) & (clearest > OPAQUE) & interrupt.may_go_on(self._lane)

    def splat(self, index: UInt32) -> tuple[UInt32, Row]:
        splat = UInt32(dr.gather(Int32, self._splats, index))
        return splat, read_row(self._tiling.splats, WIDTH, splat)

    def pixels(self, splat: Row, state: Row) -> Iterator[tuple[int, Float, Float, Float]]:
        """Each pixel's index, its offset from the splat, and the splat's alpha there before the cap."""
        x, y, a, b, c, opacity = splat[:6]
        dxs, dys = ([start - at + i for i in range(SIDE)] for start, at in zip(self._corner, (x, y), strict=True))
        # In powers of two, with the opacity folded in.
        a, b, c, strength = a * -0.72134752, b * -1.44269504, c * -0.72134752, dr.log2(opacity)
        least, opaque = Float(LEAST_ALPHA), Float(OPAQUE)
        for row, dy in enumerate(dys):
            slope, level = b * dy, dr.fma(c * dy, dy, strength)
            for column, dx in enumerate(dxs):
                alpha, pixel = dr.exp2(dr.fma(dr.fma(a, dx, slope), dx, level)), row * SIDE + column
                yield pixel, dx, dy, alpha & ((alpha >= least) & (state[pixel] > opaque))


def _forward(lanes: _Lanes, planes: Float, limits: Float | None) -> None:
    """The state: the light that passes, then the sums of the features."""
    farthest, most = None if limits is None else lanes.load(limits, 1), Float(MOST_ALPHA)

    def step(index: UInt32, state: Row) -> tuple[UInt32, Row]:
        (_, splat), after = lanes.splat(index), list(state)
        for pixel, _, _, alpha in lanes.pixels(splat, state):
            weight = dr.minimum(alpha, most) * state[pixel]
            weight = weight & (splat[DEPTH] < farthest[pixel]) if farthest else weight
            after[pixel] = state[pixel] - weight
            for channel, feature in enumerate(splat[FEATURES], 1):
                after[channel * _PIXELS + pixel] = dr.fma(weight, feature, state[channel * _PIXELS + pixel])
        return index + 1, after

    lanes.store(planes, dr.while_loop((lanes.start, lanes.load(planes, 5)), lanes.goes_on, step, mode="symbolic")[1])


def _backward(lanes: _Lanes, planes: Float, outer: Float, depth: bool, gradients: Float) -> None:
    """The state: the light that passes, and what all that lies behind adds to the objective."""
    wanted, most, one = lanes.load(outer, 3 + depth), Float(MOST_ALPHA), Float(1)

    def step(index: UInt32, state: Row) -> tuple[UInt32, Row]:
        (which, splat), after, zero = lanes.splat(index), list(state), Float(0)
        features, (total, x, y, xx, xy, yy) = [zero] * 4, [zero] * 6
        for pixel, dx, dy, raw in lanes.pixels(splat, state):
            alpha, passing = dr.minimum(raw, most), state[pixel]
            weight, worth = alpha * passing, zero
            for channel, feature in enumerate(splat[FEATURES][: 3 + depth]):
                worth = dr.fma(feature, wanted[channel * _PIXELS + pixel], worth)
                features[channel] = dr.fma(weight, wanted[channel * _PIXELS + pixel], features[channel])
            own = weight * worth
            after[pixel], after[_PIXELS + pixel] = passing - weight, state[_PIXELS + pixel] - own
            by_power = (own - alpha * after[_PIXELS + pixel] * dr.rcp(one - alpha)) & (raw < most)
            by_x, by_y = by_power * dx, by_power * dy
            total, x, y = total + by_power, x + by_x, y + by_y
            xx, xy, yy = dr.fma(by_x, dx, xx), dr.fma(by_x, dy, xy), dr.fma(by_y, dy, yy)
        a, b, c, opacity = splat[2:6]
        row = [a * x + b * y, b * x + c * y, -0.5 * xx, -xy, -0.5 * yy, total / opacity, *features, zero, zero]
        dr.scatter_add(gradients, mi.ArrayXf(row), which)
        return index + 1, after

    lanes.store(planes, dr.while_loop((lanes.start, lanes.load(planes, 2)), lanes.goes_on, step, mode="symbolic")[1])


def _batches(tiling: Tiling, planes: Float, known: list[Lists]) -> Iterator[_Lanes]:
    is_open = torch.ones(tiling.count, dtype=torch.int32, device=tiling.device)
    for index, batch in enumerate(tiling.batches()):
        if index >= len(known):
            if index:
                tiles = _tensor(tiling, planes)[0].reshape(tiling.rows, SIDE, tiling.columns, SIDE)
                is_open = (tiles.amax(dim=1).amax(dim=2) > OPAQUE).int()
                del tiles
                if not is_open.any():
                    return
            lists = tiling.lists(batch, is_open)
            known += [lists] * (index < _KEPT_BATCHES)
        else:
            lists = known[index]
        if len(lists.tiles):
            yield _Lanes(tiling, lists)


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, size: tuple[int, int], limit: Tensor | None) -> tuple[Tensor, ...]:
        ctx.tiling, ctx.lists, ctx.count = Tiling(projected.detach(), size), [], len(projected)
        ctx.clear = projected.new_ones(()).expand(1, *size[::-1])
        planes = _planes(ctx.tiling, ctx.clear, projected.new_zeros(()).expand(4, *size[::-1]))
        limits = None if limit is None else _planes(ctx.tiling, limit[None])
        for lanes in _batches(ctx.tiling, planes, ctx.lists):
            _forward(lanes, planes, limits)
        result = _tensor(ctx.tiling, planes)[:, : size[1], : size[0]].split([1, 3, 1])
        ctx.save_for_backward(*result)
        ctx.set_materialize_grads(False)
        return result

    @staticmethod
    def backward(ctx: Any, *outer: Tensor | None) -> tuple[Tensor, None, None]:
        _, by_color, by_depth = outer
        objective = torch.zeros_like(ctx.clear)
        for image, by_image in zip(ctx.saved_tensors, outer, strict=True):
            for plane, by_plane in () if by_image is None else zip(image, by_image, strict=True):
                objective.addcmul_(plane, by_plane)
        by_color = torch.zeros_like(ctx.saved_tensors[1]) if by_color is None else by_color
        wanted = _planes(ctx.tiling, by_color, *([] if by_depth is None else [by_depth]))
        planes, gradients = _planes(ctx.tiling, ctx.clear, objective), dr.zeros(Float, ctx.count * WIDTH)
        for lanes in _batches(ctx.tiling, planes, ctx.lists):
            _backward(lanes, planes, wanted, by_depth is not None, gradients)
        return gradients.torch().reshape(-1, WIDTH), None, None


def blend(projected: Tensor, size: tuple[int, int], limit: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Colour [H, W, 3] and depth [H, W], both weighted by alpha; and alpha [H, W]."""
    passing, color, depth = _Blend.apply(projected if len(projected) else pad(projected, (0, 0, 0, 1)), size, limit)
    return color.permute(1, 2, 0), depth[0], 1 - passing[0]
