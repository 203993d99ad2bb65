"""HiReFF's side branch: features from the full-size photo, beside geometry at a fraction of its size.

The paper convolves the whole photo. Here the same kind of filter is read only at the survivors, and on a grid that
scales with each one's cell, so its cost follows the budget and it holds for any size of photo.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, grid_sample

from ..gi.dense import Dense
from .cells import Cells
from .views import pixel_grid, resize, size_of

_TAPS, _CHANNELS = 4, 6
_LEVELS = 5


def patches(cells: Cells, color: Tensor, is_candidate: Tensor, nearness: Tensor) -> Tensor:
    """[N, 96]: colour, the mask's spacing, candidacy and nearness around each cell, relative to the cell's own."""
    size, side = size_of(color), cells.area.sqrt()
    rest = cells.spacing[None], is_candidate[None].float(), resize(nearness.log()[None], size)
    planes, offsets = torch.cat([color, *rest])[None], (pixel_grid((_TAPS, _TAPS)) - _TAPS / 2).flatten(1).T
    level, found = side.log2().sub(0.3).clamp(0, _LEVELS - 1).int(), side.new_empty(len(side), _CHANNELS, _TAPS**2)
    for each in range(int(level.max()) + 1):
        chosen = (level == each).nonzero()[:, 0]
        places = cells.centre[chosen, None] + offsets * 0.8 * side[chosen, None, None]
        grid = places / side.new_tensor(size_of(planes)) * 2 ** (1 - each) - 1
        found[chosen] = grid_sample(planes, grid[None], "bilinear", "border", False)[0].permute(1, 0, 2)
        planes = avg_pool2d(planes, 2, ceil_mode=True)
    found[:, :3] = 4 * (found[:, :3] - cells.color[..., None])
    found[:, 3] = (found[:, 3] - side.log()[:, None]).clamp(-2, 2)
    found[:, 4] -= 1
    found[:, 5] = (10 * (found[:, 5] - found[:, 5, [5, 6, 9, 10]].mean(1, keepdim=True))).tanh()
    return found.flatten(1)


class SideBranch(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.filters = Dense(_CHANNELS * _TAPS**2, width)
        self.sharpen = nn.Linear(_TAPS**2, 2, bias=False)

    def forward(self, patch: Tensor) -> tuple[Tensor, Tensor]:
        """Features [N, width]; and two linear filters' responses for each colour, [N, 3, 2]."""
        return self.filters(patch).relu(), self.sharpen(patch[:, : 3 * _TAPS**2].unflatten(1, (3, -1)))
