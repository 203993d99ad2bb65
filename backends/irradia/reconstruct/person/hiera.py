"""SAM 2's picture encoder: the tiny Hiera (Ryali et al. 2023) and its neck, with the names of the published weights."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate, pad, scaled_dot_product_attention

WIDTH = 256  # of what the neck gives
_STAGES = (96, 1, 8), (192, 2, 4), (384, 7, 14), (768, 2, 7)  # channels, blocks, and a window's side
_GLOBAL = (5, 7, 9)  # the blocks that have no windows


def _halved(planes: Tensor) -> Tensor:
    return planes.unflatten(1, (-1, 2)).amax(2).unflatten(2, (-1, 2)).amax(3)


class _Block(nn.Module):
    """One that widens also halves the picture."""

    def __init__(self, inputs: int, width: int, window: int) -> None:
        super().__init__()
        self._window, self._heads = window, width // 96
        self.layer_norm1, self.layer_norm2 = nn.LayerNorm(inputs, 1e-6), nn.LayerNorm(width, 1e-6)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(inputs, 3 * width), "proj": nn.Linear(width, width)})
        self.mlp = nn.ModuleDict({"proj_in": nn.Linear(width, 4 * width), "proj_out": nn.Linear(4 * width, width)})
        self.proj = nn.Linear(inputs, width) if inputs != width else None

    def forward(self, planes: Tensor) -> Tensor:
        """[1, H, W, C]."""
        normed, (height, width) = self.layer_norm1(planes), planes.shape[1:3]
        rows, columns = (self._window or side for side in (height, width))
        windows = pad(normed, (0, 0, 0, -width % columns, 0, -height % rows))[0].unflatten(0, (-1, rows))
        windows = windows.unflatten(2, (-1, columns)).transpose(1, 2)
        query, key, value = self.attn["qkv"](windows.flatten(0, 1)).chunk(3, 3)
        if self.proj:
            planes, query = _halved(self.proj(normed)), _halved(query)
        heads = [each.flatten(1, 2).unflatten(2, (self._heads, -1)).transpose(1, 2) for each in (query, key, value)]
        mixed = scaled_dot_product_attention(*heads).transpose(1, 2).reshape(*windows.shape[:2], *query.shape[1:])
        mixed = mixed.transpose(1, 2).flatten(2, 3).flatten(0, 1)[: planes.shape[1], : planes.shape[2]]
        planes = planes + self.attn["proj"](mixed)
        return planes + self.mlp["proj_out"](gelu(self.mlp["proj_in"](self.layer_norm2(planes))))


class _Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        first = _STAGES[0][0]
        self.patch_embed = nn.ModuleDict({"projection": nn.Conv2d(3, first, 7, 4, 3)})
        self.pos_embed, self.pos_embed_window = (nn.Parameter(torch.empty(1, first, side, side)) for side in (7, 8))
        self.blocks = nn.ModuleList()
        for before, stage in zip(_STAGES[:1] + _STAGES, _STAGES, strict=False):
            for inputs, _, window in [before] + [stage] * (stage[1] - 1):
                self.blocks.append(_Block(inputs, stage[0], 0 if len(self.blocks) in _GLOBAL else window))

    def forward(self, picture: Tensor) -> list[Tensor]:
        planes = self.patch_embed["projection"](picture)
        rows, columns = planes.shape[2:]
        places = interpolate(self.pos_embed, (rows, columns), mode="bicubic")
        planes = (planes + places + self.pos_embed_window.tile(rows // 8, columns // 8)).permute(0, 2, 3, 1)
        levels = {}
        for block in self.blocks:
            planes = block(planes)
            levels[planes.shape[3]] = planes.permute(0, 3, 1, 2)
        return list(levels.values())


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = _Backbone()
        self.neck = nn.ModuleDict({"convs": nn.ModuleList(nn.Conv2d(each[0], WIDTH, 1) for each in _STAGES[::-1])})

    def forward(self, picture: Tensor) -> list[Tensor]:
        """From a standardised [1, 3, H, W], in multiples of 32: features at a quarter, an eighth and a sixteenth."""
        coarsest, *levels = (
            conv(each) for conv, each in zip(self.neck["convs"].children(), self.backbone(picture)[::-1], strict=True)
        )
        return [levels[2], levels[1], levels[0] + interpolate(coarsest, scale_factor=2.0)]
