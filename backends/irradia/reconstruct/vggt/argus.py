"""Argus: VGGT for panoramas, in metres, which chooses its own reference view.

The published code moves the reference to the front of the set. Only its special tokens set it apart, so here it gets
those where it is, and the outputs keep the order of the input.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .aggregator import Aggregator, alternate, alternating
from .architecture import Architecture
from .blocks import Mlp
from .dense_head import DenseHead
from .network import Network, Reading, as_depths, as_points, half_precision

UNIT_M = 10.0  # in which its heads answer


class ChoosingAggregator(Aggregator):
    def __init__(self, shape: Architecture) -> None:
        super().__init__(shape)
        del self.patch_embed.mask_token
        self.ref_frame_blocks, self.ref_global_blocks = alternating(shape, shape.reference_depth)
        self.covisibility_token = nn.Parameter(torch.randn(1, 1, 1, shape.width))
        self.token_norm, self.covisibility_head = nn.LayerNorm(2 * shape.width), Mlp(2 * shape.width, shape.width, 1)

    def covisibility(self, patches: Tensor) -> Tensor:
        """[B, S]: the logits of each frame's being the centre of the covisibility graph."""
        special = self.covisibility_token.expand(*patches.shape[:2], -1, -1)
        (last,) = alternate(
            special, patches, self.ref_frame_blocks, self.ref_global_blocks, [len(self.ref_frame_blocks) - 1]
        )
        return self.covisibility_head(self.token_norm(last[:, :, 0]))[..., 0]

    def reference(self, patches: Tensor) -> Tensor:
        return self.covisibility(patches).argmax(1)


@dataclass
class Factors:
    """The steps from a pixel to the world, in metres. Each map is [B, S, C + 1, H, W], with a confidence."""

    covisibility: Tensor  # [B, S] logits. The highest one's camera is the world's
    poses: Tensor  # [rounds, B, S, 9]: world_from_camera's shift, its quaternion with w last, and a confidence in each
    depths: Tensor  # from the camera's centre
    camera_points: Tensor
    rotated_points: Tensor  # from the camera's centre, along the world's axes
    world_points: Tensor


def _in_metres(values: Tensor, count: int, axis: int) -> Tensor:
    """The first `count` channels are lengths."""
    lengths, rest = values.tensor_split([count], axis)
    return torch.cat([UNIT_M * lengths, rest], axis)


class Argus(Network):
    aggregator: ChoosingAggregator

    def __init__(self, shape: Architecture) -> None:
        super().__init__(shape, ChoosingAggregator)
        self.cam_point_head, self.rotated_point_head = (
            DenseHead(shape, 4) if shape.has_point_head else None for _ in "cr"
        )

    def for_inference(self, device: torch.device) -> Network:
        self.cam_point_head = self.rotated_point_head = None
        return super().for_inference(device)

    def poses(self, reading: Reading) -> Tensor:
        return _in_metres(super().poses(reading), 3, -1)

    def depths(self, reading: Reading) -> Tensor:
        return _in_metres(super().depths(reading), 1, 1)

    def forward(self, pictures: Tensor) -> Factors:
        """All of its outputs, from [B, S, 3, H, W]."""
        assert self.cam_point_head and self.rotated_point_head and self.point_head
        with half_precision(pictures.device):
            covisibility = self.aggregator.covisibility(patches := self.aggregator.patches(pictures))
            tapped = self.aggregator.attend(patches, covisibility.argmax(1))
        frames = [each.flatten(0, 1) for each in tapped], pictures.flatten(0, 1)
        maps = [as_depths(self.depth_head(*frames))]
        maps += [as_points(head(*frames)) for head in (self.cam_point_head, self.rotated_point_head, self.point_head)]
        return Factors(
            covisibility.float(),
            _in_metres(self.camera_head(tapped[-1][:, :, 0].float()), 3, -1),
            *(_in_metres(each, each.shape[1] - 1, 1).unflatten(0, pictures.shape[:2]) for each in maps),
        )
