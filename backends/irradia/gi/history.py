"""Steadies the coarse frames of a moving camera, by blending in the last picture where it still fits."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate, pad

from ..scene.data import Camera
from .arrays import inverted

_KEPT = 0.75  # of the last picture, while the camera creeps
_FAST_PIXELS = 8.0  # a frame's motion at which half as much is kept


def _projected(points: Tensor, camera: Camera) -> Tensor:
    """[..., 3] in world space to [..., 2], where the camera's window runs from -1 to 1."""
    matrix = points.new_tensor(inverted(camera.world_from_camera))
    local = points @ matrix[:3, :3].T + matrix[:3, 3]
    place = local[..., :2] if camera.orthographic else local[..., :2] / (-local[..., 2:]).clamp(min=1e-9)
    low, high = points.new_tensor(camera.window).reshape(2, 2).T
    return (2 * place - low - high) / (high - low)


def _planes(image: Tensor) -> Tensor:
    return image.permute(2, 0, 1)[None]


def _around(image: Tensor, pick: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Over 3 x 3 pixels. On the CPU, pooling is many times slower."""
    image = pad(image, (1, 1, 1, 1), "replicate")
    image = pick(pick(image[:, :, :-2], image[:, :, 1:-1]), image[:, :, 2:])
    return pick(pick(image[..., :-2], image[..., 1:-1]), image[..., 2:])


def steadied(color: Tensor, points: Tensor, seen: Tensor, camera: Camera, last: Tensor, last_camera: Camera) -> Tensor:
    """`color` [H, W, 4] shows `points` [H, W, 3] where `seen` [H, W, 1] is 1. `last` may have any size."""
    height, width, _ = color.shape
    motion = (_projected(points, last_camera) - _projected(points, camera)).clamp(-4, 4) * seen
    # The sky beside an object moves with it, or that edge would be steadied on one side only.
    motion, seen = avg_pool2d(_planes(torch.cat([motion, seen], dim=2)), 3, 1, 1)[0].permute(1, 2, 0).split(2, dim=2)
    motion = motion / seen.clamp(min=1e-3)
    centres = ((torch.arange(n, device=color.device) + 0.5) * (2 / n) - 1 for n in (width, height))
    source = torch.stack(torch.meshgrid(*centres, indexing="xy"), dim=2) + motion
    speed = (motion * motion.new_tensor([width / 2, height / 2])).norm(dim=2, keepdim=True)
    kept = _KEPT / (1 + speed / _FAST_PIXELS) * (seen > 0) * (source.abs().amax(dim=2, keepdim=True) < 1)

    # In roots, so that a lamp's edge does not outweigh all else.
    now, before = (
        _planes(color).contiguous().clamp(min=0).sqrt(),
        interpolate(_planes(last), (height, width), mode="area"),
    )
    before = grid_sample(before.clamp(min=0).sqrt(), source[None], "bicubic", "border", align_corners=False)
    # What no neighbour shows any longer has been hidden or has changed.
    before = before.clamp(_around(now, torch.minimum), _around(now, torch.maximum))
    return now.lerp(before, _planes(kept))[0].permute(1, 2, 0).square().contiguous()
