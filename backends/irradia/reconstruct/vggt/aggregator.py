"""Attention within each frame and across all frames, in turn."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .architecture import PATCH, Architecture
from .blocks import Block, turns
from .dinov2 import Dinov2


class Aggregator(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self._shape, width = shape, shape.width
        self.patch_embed = Dinov2(width, shape.encoder_depth, shape.heads, shape.registers, shape.grid)
        self.frame_blocks, self.global_blocks = (
            nn.ModuleList(Block(width, shape.heads, is_normed=True) for _ in range(shape.taps[-1] + 1)) for _ in "fg"
        )
        # One of each for the first frame, whose camera is the world's, and one for all others.
        self.camera_token = nn.Parameter(torch.randn(1, 2, 1, width))
        self.register_token = nn.Parameter(torch.randn(1, 2, shape.registers, width))

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """From [B, S, 3, H, W], only the layers that are tapped: each [B, S, camera, registers and patches, 2C]."""
        (sets, frames, _, height, width), shape = pictures.shape, self._shape
        specials = torch.cat([self.camera_token, self.register_token], 2)[:, [0] + [1] * (frames - 1)]
        patches = self.patch_embed(pictures.flatten(0, 1)).unflatten(0, (sets, frames))
        tokens, tapped = torch.cat([specials.expand(sets, -1, -1, -1), patches], 2), []
        by = turns(height // PATCH, width // PATCH, specials.shape[2], shape.width // shape.heads, pictures.device)
        for layer, (within, across) in enumerate(zip(self.frame_blocks, self.global_blocks, strict=True)):
            alone = within(tokens.flatten(0, 1), by).view_as(tokens)
            tokens = across(alone.flatten(1, 2), by).view_as(alone)
            if layer in shape.taps:
                tapped.append(torch.cat([alone, tokens], 3))
        return tapped
