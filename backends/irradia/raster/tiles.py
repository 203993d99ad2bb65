"""Lists the splats that touch each tile of the picture, nearest first."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from ..gi.arrays import Float, Int32, UInt32, dr, read_row, uniform
from .projection import CENTRE, DEPTH, LEAST_ALPHA, OPACITY, REACH, WIDTH

SIDE = 4  # pixels
_PACKET = 16
PAIRS_AT_ONCE = 2**21  # of a splat and a tile. It bounds the memory, and tiles that have turned opaque drop out between


@dataclass
class Lists:
    splats: Tensor  # [pairs] int32, tile after tile
    tiles: Tensor  # [tiles in use, 4] int32: the tile, and where its list starts and ends


def _table(tensor: Tensor) -> Int32:
    """A flat table. Dr.Jit compiles an array of one differently, so it is padded."""
    flat = tensor.reshape(-1)
    return Int32(flat if len(flat) > 1 else torch.cat([flat, flat.new_zeros(4)]))


class Tiling:
    def __init__(self, projected: Tensor, size: tuple[int, int]) -> None:
        self.columns, self.rows = (-(-length // SIDE) for length in size)
        self.count, self.splats = self.columns * self.rows, Float(projected.reshape(-1))
        self.device = projected.device
        row = read_row(self.splats, WIDTH, dr.arange(UInt32, max(len(projected), 2)) % uniform(len(projected), UInt32))
        box = []
        for centre, reach, most in zip(row[CENTRE], row[REACH], (self.columns, self.rows), strict=True):
            ends = dr.floor(dr.ceil(centre - reach - 0.5) / SIDE), dr.floor((centre + reach - 0.5) / SIDE) + 1
            first, end = (Int32(dr.clip(edge, 0, uniform(float(most)))) for edge in ends)
            box += [first, end - first]
        area = dr.select((row[OPACITY] > 0) & dr.isfinite(sum(row)), dr.maximum(box[1], 0) * dr.maximum(box[3], 0), 0)
        self._box, depth = box[:3], row[DEPTH]
        dr.eval(box, area, depth)
        order = Int32(dr.argsort(depth))
        areas = dr.gather(Int32, area, order)
        seen = dr.compress((areas > 0) & (order < uniform(len(projected), Int32)))
        self._order, self._areas = (
            each.torch()[Int32(seen).torch()] if len(seen) else each.torch()[:0] for each in (order, areas)
        )
        self._ends = self._areas.cumsum(0)

    def batches(self) -> list[slice]:
        """Runs of the splats in order of depth."""
        total = int(self._ends[-1]) if len(self._ends) else 0
        marks = torch.arange(0, total + PAIRS_AT_ONCE, PAIRS_AT_ONCE, device=self._ends.device)
        edges = torch.searchsorted(self._ends, marks, right=True).unique().tolist()
        return [slice(start, end) for start, end in pairwise(edges)]

    def lists(self, batch: slice, is_open: Tensor) -> Lists:
        """`is_open` [tiles] int32 is 0 for those that need no more splats."""
        areas = self._areas[batch]
        owner, pair = torch.repeat_interleave(areas), dr.arange(UInt32, max(int(areas.sum()), 2))
        own = dr.gather(Int32, _table(owner), pair)
        splat = dr.gather(Int32, _table(self._order[batch]), own)
        within = Int32(pair) - dr.gather(Int32, _table((areas.cumsum(0) - areas).int()), own)
        left, across, bottom = (dr.gather(Int32, edge, splat) for edge in self._box)
        line = Int32((Float(within) + 0.5) / Float(across))  # integer division does not vectorise
        column, row = left + within - line * across, bottom + line
        tile = row * uniform(self.columns, Int32) + column
        is_real = pair < uniform(len(owner), UInt32)
        is_wanted = dr.gather(Int32, _table(is_open), tile, is_real) != 0
        tile = dr.select(is_wanted & self._touches(splat, column, row), tile, uniform(self.count, Int32))
        dr.eval(tile, splat)

        # Sorting takes a pass for each byte.
        tiles, order = tile.torch().to(torch.int16 if self.count < 2**15 else torch.int32).sort(stable=True)
        edges = torch.searchsorted(tiles, torch.arange(self.count + 1, dtype=tiles.dtype, device=tiles.device)).int()
        lengths = edges.diff()
        used = lengths.nonzero()[:, 0]
        # Lanes that run together get lists of like length. Those packets are shuffled, to even out the threads.
        used, packets = used[lengths[used].argsort(descending=True)], len(used) // _PACKET
        whole = used[: packets * _PACKET].view(packets, _PACKET)
        whole[:] = whole[(torch.arange(packets, device=self.device) * 0.618034).frac().argsort()]
        return Lists(
            splat.torch().index_select(0, order), torch.stack([used.int(), *[edges[used + i] for i in (0, 1, 1)]], 1)
        )

    def _touches(self, splat: Int32, column: Int32, row: Int32) -> Int32:
        """Whether the splat is strong enough anywhere in the tile. Its peak there is on a line nearest its centre."""
        x, y, a, b, c, opacity, *_ = read_row(self.splats, WIDTH, UInt32(splat))
        left, bottom = Float(column * SIDE) + 0.5 - x, Float(row * SIDE) + 0.5 - y

        def clipped(value: Float, start: Float) -> Float:
            return dr.clip(value, start, start + (SIDE - 1))

        def power(dx: Float, dy: Float) -> Float:
            return 0.5 * (a * dx * dx + c * dy * dy) + b * dx * dy

        dx, dy = clipped(Float(0), left), clipped(Float(0), bottom)
        least = dr.minimum(power(dx, clipped(-b * dx / c, bottom)), power(clipped(-b * dy / a, left), dy))
        return opacity * dr.exp(-least) >= 0.99 * LEAST_ALPHA
