"""Asks other views what they see where a view's pixels would be, in one Dr.Jit kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..gi.arrays import Bool, Float, Table, UInt32, Vec2, Vec3, dr, read_row, transform, uniform
from ..gi.fused import Row, load, store
from ..scene.data import Array
from .pinhole import Pinhole
from .views import size_of


def as_row(matrix: Array) -> list[float]:
    """From [3, 4]: what `transform` reads, then the last column."""
    return [*matrix[:, :3].ravel(), *matrix[:, 3]]


@dataclass
class Sight:
    """One point, as one witness sees it."""

    shown: Row  # the witness's planes at the nearest pixel
    astray: Vec2  # from that pixel's centre
    nearness: Float  # of the point, to the witness
    beyond: Float  # how far out it lies: 0 in the middle of the picture, 1 at its edge, infinite behind it
    zoom: Float  # how much larger the witness's photo shows it, as a logarithm
    parallax: Float  # the pixels that it would move by, for a relative change in depth

    @property
    def is_inside(self) -> Bool:
        return self.beyond < 1


class Witnesses:
    def __init__(self, pinholes: Sequence[Pinhole], planes: Sequence[Tensor]) -> None:
        """Each photo's camera, and [C, H, W] of any size that covers its picture."""
        self._pinholes, self._sizes = pinholes, [size_of(each) for each in planes]
        self._width = len(planes[0]) + -len(planes[0]) % 4
        rows = torch.cat([each.flatten(1).T for each in planes])
        self._data = Float(pad(rows, (0, self._width - rows.shape[1])).flatten())

    def ask(self, own: Pinhole, planes: Tensor, count: int, tally: Callable[[Row, Sight, Row], Row]) -> Tensor:
        """[count, ..., H, W]: sums from 0. `tally` takes each pixel, a sight of it, and the sums so far.

        `planes` [C, ..., H, W] cover the picture of `own` and start with the nearness. A view is no witness of itself.
        """
        height, width = planes.shape[-2:]
        small, starts, rows = own.resized((width, height)), np.cumsum([0, *(w * h for w, h in self._sizes)]), []
        for other, size, start in zip(self._pinholes, self._sizes, starts, strict=False):
            if other is not own:
                matrix = small.transfer(other.resized(size))
                zoom = np.log(other.focal[0] / own.focal[0])
                # A float holds whole numbers only up to 2²⁴.
                rows.append([*as_row(matrix), *size, *divmod(start, 4096), zoom])
        table, total = Table(np.array(rows).reshape(-1, 17)), uniform(len(rows), UInt32)
        lane, columns = dr.arange(UInt32, planes[0].numel()), uniform(width, UInt32)
        mine = load(pad(planes.movedim(0, -1), (0, -len(planes) % 4)).contiguous(), lane)
        pixel = Vec3(Float(lane % columns) + 0.5, Float(lane // columns % uniform(height, UInt32)) + 0.5, 1)

        def step(index: UInt32, sums: Row) -> tuple[UInt32, Row]:
            row = table.row(index)
            point, size = transform(row, pixel) + Vec3(row[9:12]) * mine[0], Vec2(row[12:14])
            scale = dr.rcp(dr.maximum(point.z, 1e-9))
            place = point.xy * scale
            corner = dr.clip(dr.floor(place), 0, size - 1)
            at = UInt32(row[14]) * 4096 + UInt32(row[15] + corner.y * size.x + corner.x)
            beyond = dr.select(point.z > 1e-9, dr.max(abs(2 * place / size - 1)), dr.inf)
            shown = read_row(self._data, self._width, at)
            parallax = dr.norm(Vec2(row[9:11]) - place * row[11]) * scale * mine[0]
            sight = Sight(shown, place - corner - 0.5, mine[0] * scale, beyond, row[16] + dr.log(scale), parallax)
            return index + 1, tally(mine, sight, sums)

        state = dr.zeros(UInt32, dr.width(lane)), [Float(0) for _ in range(count)]
        sums = dr.while_loop(state, lambda index, _: index < total, step, mode="symbolic")[1]
        return store([sums], planes.shape[1:])[0].movedim(-1, 0)[:count]
