"""HiReFF: VGGT with a mask for the person, and a Gaussian head whose side branch reads pictures four times as large.

The backbone sees whole frames, as the background helps it to place the cameras. The mask applies to the Gaussians.
The published code lifts a pixel's corner along its ray, and renders at its centre. Here both are the centre.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, instance_norm, interpolate, normalize, softplus

from ...raster.projection import Gaussians
from ...scene.data import Array
from ...splats.harmonics import C0
from ..pinhole import Pinhole
from ..views import unproject
from .architecture import Architecture
from .dense_head import DenseHead, convolution, stretched
from .edgenext import EdgeNext
from .network import Network, as_depths

FINENESS = 4  # the side branch's pictures over the backbone's. Its Gaussians are half as fine as those


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = convolution(inputs, inputs), convolution(inputs, outputs)
        self.downsample = nn.Sequential(convolution(inputs, outputs, 1)) if inputs != outputs else None

    def forward(self, planes: Tensor) -> Tensor:
        change = gelu(instance_norm(self.conv2(gelu(instance_norm(self.conv1(planes))))))
        return gelu(change + (instance_norm(self.downsample(planes)) if self.downsample else planes))


class SideTunedHead(DenseHead):
    def __init__(self, shape: Architecture) -> None:
        super().__init__(shape, 11)
        self.scratch["output_conv2"].requires_grad_(False)  # the checkpoint holds it, and nothing reads it
        width, doubling = shape.side_width, nn.Upsample(scale_factor=2, mode="bilinear")
        self.hr_feat = EdgeNext(width)
        self.feature_fuse0 = _Residual(shape.features // 2 + 2 * width, 4 * width)
        self.upsample0 = nn.Sequential(doubling, _Residual(4 * width, 2 * width), _Residual(2 * width, 2 * width))
        self.feature_fuse1 = _Residual(3 * width, 2 * width)
        self.upsample1 = nn.Sequential(doubling, _Residual(2 * width, width))
        self.opacity_head, self.scale_head, self.rot_head, self.color_head = (
            nn.Sequential(convolution(width, width), nn.ReLU(), convolution(width, count, 1)) for count in (1, 3, 4, 3)
        )

    def attributes(self, tapped: list[Tensor], pictures: Tensor, large: Tensor) -> Tensor:
        quarter, eighth = self.hr_feat(large)
        planes = stretched(self.fused(tapped, pictures.shape[2:]), eighth.shape[2:])
        planes = self.upsample0(self.feature_fuse0(torch.cat([planes, eighth], 1)))
        planes = torch.cat([planes, interpolate(quarter, planes.shape[2:], mode="bilinear")], 1)
        planes = self.upsample1(self.feature_fuse1(planes))
        return torch.cat(
            [head(planes) for head in (self.opacity_head, self.scale_head, self.rot_head, self.color_head)], 1
        )


@dataclass
class Prediction:
    """Of S pictures, in the axes of the first one's camera, at a scale of its own."""

    poses: Tensor  # [S, 9]: see `camera_head`
    depths: Tensor  # [S, 1, H, W]
    masks: Tensor  # [S, 1, H, W], from 0 to 1
    attributes: Tensor  # [S, 11, h, w], before any activation: opacity, scales, a quaternion with w first, and colour


class Hireff(Network):
    def __init__(self, shape: Architecture) -> None:
        super().__init__(shape)
        # `depth_head` stays VGGT's, frozen, as the teacher of the one that is tuned.
        self.activate_depth_head, self.mask_head = DenseHead(shape, 2), DenseHead(shape, 2)
        self.gs_para_head = SideTunedHead(shape)

    def forward(self, pictures: Tensor, large: Tensor) -> Prediction:
        """Both are [S, 3, H, W] sRGB, from 0 to 1."""
        reading, parts = self.read(pictures), []
        for part, tapped, own in reading.batches(len(pictures) if self.training else 1):
            depths, masks = as_depths(self.activate_depth_head(tapped, own)), self.mask_head(tapped, own).sigmoid()
            parts.append((depths[:, :1], masks[:, :1], self.gs_para_head.attributes(tapped, own, large[part])))
        return Prediction(self.poses(reading), *map(torch.cat, zip(*parts, strict=True)))


def synchronised(shifts: Array, cameras: Sequence[Pinhole]) -> Array:
    """[4, 4]: from the world of known cameras to that of a prediction, whose cameras have these `shifts` [S, 3].

    Its scale is the mean ratio of the predicted to the true distance from the first camera.
    """
    lengths = np.linalg.norm([each.position - cameras[0].position for each in cameras[1:]], axis=1)
    scale = (np.linalg.norm(shifts[1:], axis=1)[lengths > 1e-6] / lengths[lengths > 1e-6]).mean()
    return np.diag([scale, scale, scale, 1]) @ np.linalg.inv(cameras[0].world_from_camera)


def gaussians(found: Prediction, cameras: Sequence[Pinhole], keeps: Tensor) -> Gaussians:
    """Of the pixels that `keeps` [S, h, w] marks, as seen by these cameras in the prediction's world."""
    points = torch.stack([unproject(1 / depth[0], each) for depth, each in zip(found.depths, cameras, strict=True)])
    points = interpolate(points.movedim(3, 1), keeps.shape[1:], mode="bilinear").movedim(1, 3)[keeps]
    opacity, scales, rotations, color = found.attributes.movedim(1, 3)[keeps].float().split([1, 3, 4, 3], 1)
    sh = ((color.sigmoid() - 0.5) / C0)[:, None]
    return Gaussians(points, softplus(scales, 100), normalize(rotations), opacity[:, 0].sigmoid(), sh)
