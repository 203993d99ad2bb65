"""DPT heads (Ranftl et al. 2021): from four layers' tokens to values at every pixel."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from .architecture import PATCH, Architecture


def convolution(inputs: int, outputs: int, side: int = 3, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=bias)


def stretched(planes: Tensor, shape: tuple[int, ...]) -> Tensor:
    return interpolate(planes, shape, mode="bilinear", align_corners=True)


def _with_places(planes: Tensor, picture: tuple[int, ...]) -> Tensor:
    """Adds waves of x to the first half of the channels, and of y to the second, over a picture whose diagonal is 2."""
    quarter = planes.shape[1] // 4
    rates, waves = 100 ** -(torch.arange(quarter, device=planes.device) / quarter), []
    for count, side in zip(planes.shape[2:], picture, strict=True):
        places = ((2 * torch.arange(count, device=planes.device) + 1) / count - 1) * side / math.hypot(*picture)
        waves.append(0.1 * torch.cat([torch.sin(rates[:, None] * places), torch.cos(rates[:, None] * places)]))
    return planes + torch.cat(torch.broadcast_tensors(waves[1][:, None, :], waves[0][:, :, None]))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = convolution(width, width), convolution(width, width)

    def forward(self, planes: Tensor) -> Tensor:
        planes = planes.relu()  # the published weights were trained with the skip rectified too
        return planes + self.conv2(self.conv1(planes).relu())


class _Fusion(nn.Module):
    def __init__(self, width: int, takes_skip: bool) -> None:
        super().__init__()
        self.resConfUnit1, self.resConfUnit2 = _Residual(width) if takes_skip else None, _Residual(width)
        self.out_conv = convolution(width, width, 1)

    def forward(self, coarser: Tensor | None, planes: Tensor, shape: tuple[int, ...]) -> Tensor:
        planes = coarser + self.resConfUnit1(planes) if self.resConfUnit1 else planes
        # A 1 x 1 convolution commutes with stretching, and costs a quarter before it.
        return stretched(self.out_conv(self.resConfUnit2(planes)), shape)


class DenseHead(nn.Module):
    def __init__(self, shape: Architecture, outputs: int, hidden: int | None = None) -> None:
        super().__init__()
        (first, second, _, last), width, hidden = shape.channels, shape.features, hidden or min(shape.features // 2, 32)
        self.norm = nn.LayerNorm(2 * shape.width)
        self.projects = nn.ModuleList(convolution(2 * shape.width, count, 1) for count in shape.channels)
        larger = nn.ConvTranspose2d(first, first, 4, 4), nn.ConvTranspose2d(second, second, 2, 2)
        self.resize_layers = nn.ModuleList([*larger, nn.Identity(), convolution(last, last, stride=2)])
        self.scratch = nn.ModuleDict({"output_conv1": convolution(width, width // 2)})
        self.scratch["output_conv2"] = nn.Sequential(
            convolution(width // 2, hidden), nn.ReLU(), convolution(hidden, outputs, 1)
        )
        for level, count in enumerate(shape.channels, 1):
            self.scratch[f"layer{level}_rn"] = convolution(count, width, bias=False)
            self.scratch[f"refinenet{level}"] = _Fusion(width, takes_skip=level < 4)

    def fused(self, tapped: list[Tensor], picture: tuple[int, ...]) -> Tensor:
        """[N, features / 2, 8 rows, 8 columns], from each tap's [N, tokens, 2C], for pictures of this shape."""
        rows, columns, levels = picture[0] // PATCH, picture[1] // PATCH, []
        for level, (tokens, project, resize) in enumerate(
            zip(tapped, self.projects, self.resize_layers, strict=True), 1
        ):
            planes = project(self.norm(tokens[:, -rows * columns :].float()).mT.unflatten(2, (rows, columns)))
            levels.append(self.scratch[f"layer{level}_rn"](resize(_with_places(planes, picture))))
        shapes, fused = [(8 * rows, 8 * columns), *(each.shape[2:] for each in levels)], None
        for index in (3, 2, 1, 0):
            fused = self.scratch[f"refinenet{index + 1}"](fused, levels[index], shapes[index])
        return self.scratch["output_conv1"](fused)

    def features(self, tapped: list[Tensor], picture: tuple[int, ...]) -> Tensor:
        return stretched(self.fused(tapped, picture), picture)

    def finish(self, features: Tensor) -> Tensor:
        return self.scratch["output_conv2"](_with_places(features, features.shape[2:]))

    def forward(self, tapped: list[Tensor], pictures: Tensor) -> Tensor:
        """[N, outputs, H, W], before any activation."""
        return self.finish(self.features(tapped, pictures.shape[2:]))


class GaussianHead(DenseHead):
    """AnySplat's, which also reads the picture; or AdaptiveSplat's, which reads a mask of the survivors too."""

    def __init__(self, shape: Architecture, degree: int) -> None:
        super().__init__(shape, 9 + 3 * (degree + 1) ** 2, width := shape.features // 2)
        self.input_merger = nn.Sequential(convolution(3, width, 7), nn.ReLU())
        self.mask_merge = convolution(width + 1, width) if shape.takes_mask else None

    def forward(self, tapped: list[Tensor], pictures: Tensor, masks: Tensor | None = None) -> Tensor:
        """Channels: opacity, scales, a quaternion with w last, each colour's harmonics, and a weight for merging."""
        features = self.features(tapped, pictures.shape[2:]) + self.input_merger(pictures)
        if self.mask_merge:
            masks = torch.ones_like(pictures[:, 0]) if masks is None else masks
            features = self.mask_merge(torch.cat([features, masks[:, None].float()], 1))
        return self.finish(features)
