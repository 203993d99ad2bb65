"""Attention within each frame and across all frames, in turn."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .architecture import PATCH, Architecture
from .blocks import Block, turns
from .dinov2 import Dinov2


def alternating(shape: Architecture, depth: int) -> list[nn.ModuleList]:
    """The blocks within frames, and those across them."""
    return [nn.ModuleList(Block(shape.width, shape.heads, is_normed=True) for _ in range(depth)) for _ in "fg"]


def alternate(
    specials: Tensor, patches: Tensor, within: nn.ModuleList, across: nn.ModuleList, taps: Sequence[int]
) -> list[Tensor]:
    """From [B, S, N, C] and [B, S, rows, columns, C], the tapped layers: each [B, S, specials and patches, 2C]."""
    tokens, tapped = torch.cat([specials, patches.flatten(2, 3)], 2), []
    head_width = within.get_parameter("0.attn.q_norm.bias").numel()
    by = turns(patches.shape[2], patches.shape[3], specials.shape[2], head_width, patches.device)
    for layer, (frame_block, global_block) in enumerate(zip(within, across, strict=True)):
        alone = frame_block(tokens.flatten(0, 1), by).view_as(tokens)
        tokens = global_block(alone.flatten(1, 2), by).view_as(alone)
        if layer in taps:
            tapped.append(torch.cat([alone, tokens], 3))
    return tapped


class Aggregator(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self._taps, width = shape.taps, shape.width
        self.patch_embed = Dinov2(width, shape.encoder_depth, shape.heads, shape.registers, shape.grid)
        self.frame_blocks, self.global_blocks = alternating(shape, shape.taps[-1] + 1)
        # One of each for the reference frame, whose camera is the world's, and one for all others.
        self.camera_token = nn.Parameter(torch.randn(1, 2, 1, width))
        self.register_token = nn.Parameter(torch.randn(1, 2, shape.registers, width))

    def patches(self, pictures: Tensor) -> Tensor:
        """[B, S, rows, columns, C], from [B, S, 3, H, W]."""
        sets, frames, _, height, width = pictures.shape
        return self.patch_embed(pictures.flatten(0, 1)).reshape(sets, frames, height // PATCH, width // PATCH, -1)

    def reference(self, patches: Tensor) -> Tensor:
        """[B]: the frame of each set."""
        return torch.zeros(len(patches), dtype=torch.long, device=patches.device)

    def attend(self, patches: Tensor, reference: Tensor) -> list[Tensor]:
        is_other = torch.arange(patches.shape[1], device=patches.device) != reference[:, None]
        specials = torch.cat([self.camera_token, self.register_token], 2)[0, is_other.long()]
        return alternate(specials, patches, self.frame_blocks, self.global_blocks, self._taps)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """Only the layers that are tapped: each [B, S, camera, registers and patches, 2C]."""
        return self.attend(patches := self.patches(pictures), self.reference(patches))
