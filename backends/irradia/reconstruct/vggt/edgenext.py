"""The first two stages of EdgeNeXt (Maaz et al. 2022), with which HiReFF's side branch reads the large pictures."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize

_HEADS, _WAVES = 4, 16


class _ChannelNorm(nn.LayerNorm):
    def forward(self, planes: Tensor) -> Tensor:
        return super().forward(planes.movedim(1, 3)).movedim(3, 1)


class _Bottleneck(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.gamma = nn.LayerNorm(width, 1e-6), nn.Parameter(torch.full([width], 0.1))
        self.pwconv1, self.pwconv2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def mixed(self, planes: Tensor) -> Tensor:
        """[N, H, W, C], from [N, C, H, W]."""
        raise NotImplementedError

    def forward(self, planes: Tensor) -> Tensor:
        return planes + (self.gamma * self.pwconv2(gelu(self.pwconv1(self.norm(self.mixed(planes)))))).movedim(3, 1)


class _Local(_Bottleneck):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.dwconv = nn.Conv2d(width, width, 3, padding=1, groups=width)

    def mixed(self, planes: Tensor) -> Tensor:
        return self.dwconv(planes).movedim(1, 3)


class _ChannelAttention(nn.Module):
    """Between channels, so that its cost is linear in the pixels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.temperature = nn.Parameter(torch.ones(_HEADS, 1, 1))
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, pixels: Tensor) -> Tensor:
        query, key, value = self.qkv(pixels.flatten(1, 2)).mT.unflatten(1, (3, _HEADS, -1)).unbind(1)
        weights = (normalize(query, dim=3) @ normalize(key, dim=3).mT * self.temperature).softmax(3)
        return self.proj((weights @ value).flatten(1, 2).mT).view_as(pixels)


class _Global(_Bottleneck):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.convs = nn.Sequential(nn.Conv2d(width // 2, width // 2, 3, padding=1, groups=width // 2))
        self.pos_embd = nn.ModuleDict({"token_projection": nn.Conv2d(4 * _WAVES, width, 1)})
        self.norm_xca, self.gamma_xca = nn.LayerNorm(width, 1e-6), nn.Parameter(torch.full([width], 0.1))
        self.xca = _ChannelAttention(width)

    def mixed(self, planes: Tensor) -> Tensor:
        rates, waves = 10_000 ** -(torch.arange(_WAVES, device=planes.device) / _WAVES), []
        for count in planes.shape[2:]:
            angles = rates[:, None] * torch.arange(1, count + 1, device=planes.device) * (math.tau / count)
            waves.append(torch.stack([angles.sin(), angles.cos()], 1).flatten(0, 1))
        places = torch.cat(torch.broadcast_tensors(waves[0][:, :, None], waves[1][:, None, :]))
        first, rest = planes.chunk(2, 1)
        pixels = (torch.cat([self.convs(first), rest], 1) + self.pos_embd["token_projection"](places)).movedim(1, 3)
        return pixels + self.gamma_xca * self.xca(self.norm_xca(pixels))


class EdgeNext(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        stem = nn.Sequential(nn.Conv2d(3, width, 4, 4), _ChannelNorm(width, 1e-6))
        halving = nn.Sequential(_ChannelNorm(width, 1e-6), nn.Conv2d(width, 2 * width, 2, 2))
        self.downsample_layers = nn.ModuleList([stem, halving])
        second = nn.Sequential(*(_Local(2 * width) for _ in range(3)), _Global(2 * width))
        self.stages = nn.ModuleList([nn.Sequential(_Local(width), _Local(width)), second])
        # A classifier's, which the checkpoint holds and nothing reads.
        self.norm, self.head = (
            each.requires_grad_(False) for each in (nn.LayerNorm(2 * width), nn.Linear(2 * width, 1000))
        )

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Features at a quarter of their size, and twice as many at an eighth."""
        quarter = self.stages[0](self.downsample_layers[0](pictures))
        return quarter, self.stages[1](self.downsample_layers[1](quarter))
