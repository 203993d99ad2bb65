"""DINOv2 (Oquab et al. 2023): VGGT's patch encoder, and alone a describer of pictures."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from .architecture import PATCH
from .blocks import Block

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's


def standardised(pictures: Tensor) -> Tensor:
    mean, deviation = (pictures.new_tensor(each)[:, None, None] for each in (_MEAN, _DEVIATION))
    return (pictures - mean) / deviation


class Dinov2(nn.Module):
    def __init__(self, width: int, depth: int, heads: int, registers: int, grid: int) -> None:
        super().__init__()
        self._grid, self._registers = grid, registers
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, PATCH, PATCH)})
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(0.3 * torch.randn(1, 1 + grid**2, width))
        self.register_tokens = nn.Parameter(0.1 * torch.randn(1, registers, width)) if registers else None
        self.mask_token = nn.Parameter(torch.zeros(1, width), requires_grad=False)  # only its own training read this
        self.blocks = nn.Sequential(*(Block(width, heads, epsilon=1e-6) for _ in range(depth)))
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, pictures: Tensor) -> Tensor:
        """[N, patches, C], from sRGB [N, 3, H, W] from 0 to 1, with sides that are whole patches."""
        patches = self.patch_embed["proj"](standardised(pictures))
        places = self.pos_embed[:, 1:].mT.unflatten(2, (self._grid, self._grid))
        if places.shape[2:] != patches.shape[2:]:  # the models with registers were trained with antialiasing
            places = interpolate(places, patches.shape[2:], mode="bicubic", antialias=self._registers > 0)
        specials = [
            self.cls_token + self.pos_embed[:, :1],
            *([] if self.register_tokens is None else [self.register_tokens]),
        ]
        tokens = torch.cat([torch.cat(specials, 1).expand(len(patches), -1, -1), (patches + places).flatten(2).mT], 1)
        return self.norm(self.blocks(tokens))[:, 1 + self._registers :]

    def describe(self, pictures: Tensor) -> Tensor:
        """[N, C], of unit length: the mean of each picture's patches."""
        return normalize(self(pictures).float().mean(1))
