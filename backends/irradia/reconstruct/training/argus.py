"""Argus's losses: each factor against the truth, and each again as worked out from its neighbours in the chain.

The published code also drops the worst 2% of each map's errors, which is for the outliers of scanned depth.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, one_hot

from ...scene.data import Array
from ...splats.transform import quaternions
from ..covisibility import centre
from ..vggt.argus import UNIT_M, Factors

WEIGHTS = {"pose": 5.0, "covisibility": 0.1, "factors": 1.0, "consistency": 1.0}
_DOUBT, _EARLIER = 0.2, 0.6  # the price of a low confidence; and a round's weight over the next one's


@dataclass
class Truth:
    """Of B sets of S panoramas, in metres."""

    rays: Tensor  # [3, H, W], in a camera's axes
    depths: Tensor  # [B, S, 1, H, W]
    world_from_camera: Array  # [B, S, 4, 4]
    overlaps: Array  # [B, S, S]

    def poses(self, reference: Array) -> Tensor:
        """[B, S, 7], in the axes of each set's reference."""
        own = np.linalg.inv(self.world_from_camera[np.arange(len(reference)), reference, None]) @ self.world_from_camera
        turns = np.roll(quaternions(own[..., :3, :3].reshape(-1, 3, 3)), -1, 1).reshape(*own.shape[:2], 4)
        return self.depths.new_tensor(np.concatenate([own[..., :3, 3], np.where(turns[..., 3:] < 0, -turns, turns)], 2))


def turned(points: Tensor, poses: Tensor, sign: int = 1) -> Tensor:
    """[B, S, 3, H, W], by each frame's quaternion, or back."""
    axis, w = normalize(poses[..., 3:7], dim=2)[..., None, None].split([3, 1], 2)
    twice = 2 * torch.linalg.cross(axis, points, dim=2)
    return points + sign * w * twice + torch.linalg.cross(axis, twice, dim=2)


def _weighed(error: Tensor, confidence: Tensor) -> Tensor:
    return (error * (1 + confidence) - _DOUBT * confidence.log()).mean()


def _normals(points: Tensor) -> Tensor:
    across, down = points.diff(dim=4)[..., 1:, :], points.diff(dim=3)[..., 1:]
    return normalize(torch.linalg.cross(across, down, dim=2), dim=2, eps=1e-6)


def _map_loss(values: Tensor, confidence: Tensor, truth: Tensor) -> Tensor:
    """With the error of a depth's slopes, or of points' normals."""
    error = (values - truth) / UNIT_M
    if truth.shape[2] == 1:
        shape = error.diff(dim=3).abs().mean() + error.diff(dim=4).abs().mean()
    else:
        shape = 1 - (_normals(values) * _normals(truth)).sum(2).mean()
    return _weighed(((error * error).sum(2, keepdim=True) + 1e-12).sqrt(), confidence) + shape


def losses(found: Factors, truth: Truth) -> dict[str, Tensor]:
    """By the names in `WEIGHTS`. The world is that of the reference that the network chose."""
    poses, own = truth.poses(found.covisibility.argmax(1).cpu().numpy()), found.poses[-1]
    in_camera, shift = truth.rays * truth.depths, own[..., :3, None, None]
    in_world = (in_rotated := turned(in_camera, poses)) + poses[..., :3, None, None]
    maps = found.depths, found.camera_points, found.rotated_points, found.world_points
    (depth, by_depth), (camera, by_camera), (rotated, by_rotated), (world, by_world) = (
        each.tensor_split([-1], 2) for each in maps
    )
    direct = [(depth, by_depth, truth.depths), (camera, by_camera, in_camera)]
    direct += [(rotated, by_rotated, in_rotated), (world, by_world, in_world)]
    chained = [
        (truth.rays * depth, by_depth, in_camera),
        (turned(camera, own), by_camera, in_rotated),
        (rotated + shift, by_rotated, in_world),
        (world - shift, by_world, in_rotated),
        (turned(rotated, own, -1), by_rotated, in_camera),
        ((camera * camera).sum(2, keepdim=True).sqrt(), by_camera, truth.depths),
    ]
    error = (found.poses[..., :7] - poses).abs()
    error = torch.stack([error[..., :3].mean(3) / UNIT_M, error[..., 3:].mean(3)], 3)
    rounds = [2 * _weighed(each, pose[..., 7:]) for each, pose in zip(error, found.poses, strict=True)]
    centres = one_hot(torch.tensor(list(map(centre, truth.overlaps))), poses.shape[1]).to(poses)
    return {
        "pose": torch.stack([each * _EARLIER**age for age, each in enumerate(rounds[::-1])]).mean(),
        "covisibility": binary_cross_entropy_with_logits(found.covisibility, centres),
        "factors": torch.stack([_map_loss(*each) for each in direct]).sum(),
        "consistency": torch.stack([_map_loss(*each) for each in chained]).sum(),
    }
