"""Predicts each frame's camera in four rounds, each correcting the one before."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .architecture import Architecture
from .blocks import Block, Mlp

ROUNDS = 4
_POSE = 9  # camera_from_world's shift, its quaternion with w last, and the vertical and horizontal fields of view


class CameraHead(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        width = 2 * shape.width
        self.token_norm, self.trunk_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.trunk = nn.Sequential(*(Block(width, shape.heads) for _ in range(shape.trunk_depth)))
        self.empty_pose_tokens, self.embed_pose = nn.Parameter(torch.zeros(1, 1, _POSE)), nn.Linear(_POSE, width)
        self.poseLN_modulation = nn.Sequential(nn.SiLU(), nn.Linear(width, 3 * width))
        self.pose_branch = Mlp(width, width // 2, _POSE)
        self.conf_branch = Mlp(width, width // 2, 2) if shape.reference_depth else None

    def forward(self, cameras: Tensor) -> Tensor:
        """[ROUNDS, B, S, 9], from the camera tokens [B, S, 2C]. Argus's two confidences replace the fields of view."""
        tokens = self.token_norm(cameras)
        plain, poses, readings = nn.functional.layer_norm(tokens, tokens.shape[-1:], eps=1e-6), list[Tensor](), []
        for _ in range(ROUNDS):
            so_far = poses[-1].detach() if poses else self.empty_pose_tokens
            shift, scale, gate = self.poseLN_modulation(self.embed_pose(so_far)).chunk(3, -1)
            readings.append(self.trunk_norm(self.trunk(tokens + gate * (plain * (1 + scale) + shift))))
            change = self.pose_branch(readings[-1])
            poses.append(so_far + change if poses else change)
        whole = torch.stack(poses)
        rest = (
            1 + self.conf_branch(torch.stack(readings)).cumsum(0).exp() if self.conf_branch else whole[..., 7:].relu()
        )
        return torch.cat([whole[..., :7], rest], -1)
