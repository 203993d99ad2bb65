"""One à-trous pass: light flows between all pairs of pixels that lie one step apart.

What leaves one pixel enters the other, so a pass neither loses nor makes light.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from .arrays import Float, Int32, UInt32, Vec3, dr, uniform
from .fused import Reader, Row, gradients, launch

SIGNALS = 3
# A pixel's rows:
#   state   for each signal, its colour times its confidence, then the confidence
#   guides  GUIDES values, of which the normal is the first three; the position; 1 / the usual brightness
#   flow    for each signal the logit of its flow, then for each how strongly contrast stops it
#   stops   for each signal, how strongly a step off the plane and a difference in each guide stop it
GUIDES = 11
_MOST_FLOW = 0.4  # below a half, so that every result is a convex blend

Pixel = tuple[Row, Row, Row]


def _shares(here: Pixel, there: Pixel, stops: Row) -> Row:
    """For each signal, how much of the two pixels' difference flows."""
    (state, guides, flow), (other_state, other_guides, other_flow) = here, there
    offset = Vec3(other_guides[GUIDES : GUIDES + 3]) - Vec3(guides[GUIDES : GUIDES + 3])
    off_plane = dr.square(dr.dot(offset, Vec3(guides[:3]) + Vec3(other_guides[:3])))
    differences = [off_plane / (4 * dr.squared_norm(offset) + 1e-12)]
    differences += [dr.square(a - b) for a, b in zip(guides[:GUIDES], other_guides, strict=False)]
    unit = dr.minimum(guides[GUIDES + 3], other_guides[GUIDES + 3])

    shares = []
    for signal in range(SIGNALS):
        ours, theirs = state[4 * signal : 4 * signal + 4], other_state[4 * signal : 4 * signal + 4]
        a, b = (abs(row[0] + row[1] + row[2]) * unit / row[3] for row in (ours, theirs))
        caution = flow[SIGNALS + signal] + other_flow[SIGNALS + signal]
        resistance = caution * dr.square((a - b) / (a + b + 0.5)) - flow[signal] - other_flow[signal]
        for difference, stop in zip(differences, stops[signal * (GUIDES + 1) :], strict=False):
            resistance = dr.fma(difference, stop, resistance)
        shares.append(_MOST_FLOW / (1 + dr.exp(dr.clip(resistance, -20, 30))))
    return shares


def _flux(ours: Row, theirs: Row, shares: Row) -> Row:
    return [(b - a) * shares[channel // 4] for channel, (a, b) in enumerate(zip(ours, theirs, strict=True))]


def _neighbourhood(pixel: UInt32, layout: list[Int32]) -> list[tuple[UInt32, UInt32]]:
    """The full-size and half-size index of each pixel, then of its two partners. At the rim it is its own partner."""
    (height, width, up, across), pixel = layout, Int32(pixel)
    line = Int32((Float(pixel) + 0.5) / Float(width))  # integer division does not vectorise
    x, y = pixel - line * width, line - Int32((Float(line) + 0.5) / Float(height)) * height

    def moved(rows: Int32, columns: Int32) -> tuple[UInt32, UInt32]:
        inside = (UInt32(y + rows) < UInt32(height)) & (UInt32(x + columns) < UInt32(width))
        row, column = dr.select(inside, line + rows, line), dr.select(inside, x + columns, x)
        return UInt32(row * width + column), UInt32((row >> 1) * (width >> 1) + (column >> 1))

    return [moved(Int32(0), Int32(0)), moved(up, across), moved(-up, -across)]


@lru_cache(64)
def _layout(size: tuple[int, ...], step: tuple[int, int]) -> list[Int32]:
    return [uniform(value, Int32) for value in (*size, *step)]


def _weights(stops: Reader) -> Row:
    """Evaluated first, so that no lane has to gather them."""
    weights = stops(UInt32(0))
    dr.eval(weights)
    return weights


def carry(states: list[Tensor], guides: Tensor, flow: Tensor, stops: Tensor, step: tuple[int, int]) -> list[Tensor]:
    """`exchange` without gradients. All of the states flow as the first does, so parts of its light stay parts."""
    layout = _layout(guides.shape[1:3], step)

    def kernel(pixel: UInt32, guides: Reader, flow: Reader, stops: Reader, *states: Reader) -> list[Row]:
        weights, indices = _weights(stops), _neighbourhood(pixel, layout)
        rows = [[state(i) for i, _ in indices] for state in states]
        here, *partners = ((row, guides(i), flow(half)) for row, (i, half) in zip(rows[0], indices, strict=True))
        ahead, behind = (_shares(here, partner, weights) for partner in partners)
        terms = (zip(own, _flux(own, one, ahead), _flux(own, other, behind), strict=True) for own, one, other in rows)
        return [[a + b + c for a, b, c in each] for each in terms]

    return launch(kernel, guides.shape[:3], guides, flow, stops, *states)


class _Exchange(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, state: Tensor, guides: Tensor, flow: Tensor, stops: Tensor, step: tuple[int, int]) -> Tensor:
        ctx.save_for_backward(state, guides, flow, stops)
        ctx.step = step
        return carry([state], guides, flow, stops, step)[0]

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        """Each pixel differentiates the two pairs that it is in by its own rows alone, so nothing is scattered."""
        layout, shape, stops = _layout(outer.shape[1:3], ctx.step), outer.shape[:3], ctx.saved_tensors[3]

        def kernel(
            pixel: UInt32, state: Reader, guides: Reader, flow: Reader, stops: Reader, outer: Reader
        ) -> list[Row]:
            indices, weights = _neighbourhood(pixel, layout), stops(pixel & uniform(0, UInt32))
            here, *partners = ((state(i), guides(i), flow(half)) for i, half in indices)
            ours, *theirs = (outer(i) for i, _ in indices)

            def objective() -> Float:
                total = sum(a * b for a, b in zip(here[0], ours, strict=True))
                for partner, grad in zip(partners, theirs, strict=True):
                    flux = _flux(here[0], partner[0], _shares(here, partner, weights))
                    total += sum(f * (a - b) for f, a, b in zip(flux, ours, grad, strict=True))
                return total

            return gradients([*here, weights], objective)

        by_state, by_guides, by_flow, by_stops = launch(kernel, shape, *ctx.saved_tensors, outer)
        by_flow = by_flow[:, ::2] + by_flow[:, 1::2]
        by_stops = stops.new_full((shape.numel(),), 0.5) @ by_stops.reshape(-1, len(stops))  # each pair came twice
        return by_state, by_guides, by_flow[:, :, ::2] + by_flow[:, :, 1::2], by_stops, None


def exchange(state: Tensor, guides: Tensor, flow: Tensor, stops: Tensor, step: tuple[int, int]) -> Tensor:
    """`state` [B, H, W, 12], `guides` [B, H, W, 16], `flow` [B, H/2, W/2, 8], `stops` [36]; `step` as (y, x)."""
    return _Exchange.apply(state, guides, flow, stops, step)
