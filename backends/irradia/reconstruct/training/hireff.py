"""HiReFF's training step. Cameras beside the input ones supervise it, once they are brought to the prediction's scale.

The published code adds LPIPS to the picture's loss, which needs VGG's weights. Here SSIM stands in for it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, huber_loss, interpolate

from ..pinhole import Pinhole
from ..scores import block_ssim, shot
from ..vggt.hireff import Hireff, gaussians, synchronised

WEIGHTS = {"cameras": 100.0, "pictures": 5.0, "masks": 0.1, "depths": 10.0, "colors": 0.5}


@dataclass
class Sample:
    """One moment. The first S of its V cameras are the input."""

    small: Tensor  # [S, 3, H, W]
    large: Tensor
    cameras: Sequence[Pinhole]  # in any world, at the size of the truths
    truths: Tensor  # [V, 4, h, w]: colour, and the person's mask
    depths: Tensor | None = None  # [S, 1, H, W], in that world. Without them the frozen depth head teaches


def encoded(cameras: Sequence[Pinhole]) -> np.ndarray:
    """[S, 9], as the camera head gives them."""
    turns = Rotation.from_matrix(np.array([each.rotation for each in cameras])).as_quat(canonical=True)
    views = [2 * np.arctan(np.divide(each.size, 2 * each.focal))[::-1] for each in cameras]
    return np.column_stack([[each.camera_from_world[:, 3] for each in cameras], turns, views])


def losses(network: Hireff, sample: Sample) -> dict[str, Tensor]:
    """By the names in `WEIGHTS`."""
    found, count = network(sample.small, sample.large), len(sample.small)
    matrix = synchronised(found.poses[:, :3].detach().cpu().numpy(), sample.cameras[:count])
    cameras, scale = [each.moved(matrix) for each in sample.cameras], float(np.linalg.norm(matrix[:3, 0]))
    if sample.depths is None:
        with torch.no_grad():
            depths = network.depths(network.read(sample.small))[:, :1]
    else:
        depths = sample.depths * scale
    small, fine = (
        interpolate(sample.truths[:count], each.shape[2:], mode="area") for each in (found.masks, found.attributes)
    )
    splats, pictures = gaussians(found, cameras[:count], fine[:, 3] > 0.5), []
    for camera, truth in zip(cameras, sample.truths, strict=True):
        color, alpha = shot(splats, camera, float(depths.median()))
        picture, wanted = color + 1 - alpha, truth[:3] * truth[3] + 1 - truth[3]
        pictures.append(
            ((picture - wanted).abs() * (1 + 2 * truth[3])).mean() + 0.2 * (1 - block_ssim(picture, wanted).mean())
        )
    poses, mask = found.poses.new_tensor(encoded(cameras[:count])), small[:, 3:]
    poses[:, 3:7] *= (
        (poses[:, 3:7] * found.poses[:, 3:7].detach()).sum(1, keepdim=True).sign()
    )  # either sign is the turn
    dice = 1 - 2 * (found.masks * mask).sum() / (found.masks.sum() + mask.sum() + 1e-6)
    return {
        "cameras": huber_loss(found.poses, poses),
        "pictures": torch.stack(pictures).mean(),
        "masks": (binary_cross_entropy(found.masks, mask) + dice) / 2,
        "depths": ((found.depths - depths).square() * mask).sum() / (mask.sum() + 1e-6),
        "colors": (found.attributes[:, 8:].sigmoid() - fine[:, :3]).abs().mean(1)[fine[:, 3] > 0.5].mean(),
    }
