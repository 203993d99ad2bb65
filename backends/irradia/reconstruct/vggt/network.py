"""The whole network: from a set of pictures to their cameras and depth, in one camera's axes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .aggregator import Aggregator
from .architecture import Architecture
from .camera_head import CameraHead
from .dense_head import DenseHead, GaussianHead

_AT_ONCE = 4  # frames in a dense head, whose planes are far larger than the tokens


@dataclass
class Reading:
    """What the aggregator made of one set of S pictures."""

    pictures: Tensor  # [S, 3, H, W]
    tapped: list[Tensor]  # each [S, tokens, 2C]

    def batches(self, count: int = _AT_ONCE) -> Iterator[tuple[slice, list[Tensor], Tensor]]:
        for start in range(0, len(self.pictures), count):
            yield (part := slice(start, start + count)), [each[part] for each in self.tapped], self.pictures[part]


def half_precision(device: torch.device) -> torch.autocast:
    """As the published networks run their aggregator on a GPU. Their heads stay in single precision."""
    is_recent = device.type != "cuda" or torch.cuda.get_device_capability(device)[0] >= 8
    return torch.autocast(device.type, torch.bfloat16 if is_recent else torch.float16, device.type == "cuda")


def as_depths(raw: Tensor) -> Tensor:
    """From a dense head's [N, 2, H, W]. Confidences start at 1."""
    return raw.exp() + raw.new_tensor([0, 1])[:, None, None]


def as_points(raw: Tensor) -> Tensor:
    return torch.cat([raw[:, :3].sign() * raw[:, :3].abs().expm1(), 1 + raw[:, 3:].exp()], 1)


class Network(nn.Module):
    def __init__(self, shape: Architecture, aggregator: type[Aggregator] = Aggregator) -> None:
        super().__init__()
        self.shape, self.aggregator, self.camera_head = shape, aggregator(shape), CameraHead(shape)
        self.depth_head, self.point_head = DenseHead(shape, 2), DenseHead(shape, 4) if shape.has_point_head else None
        degree = shape.gaussian_degree
        self.gaussian_param_head = None if degree is None else GaussianHead(shape, degree)

    def for_inference(self, device: torch.device) -> Network:
        """Points follow more exactly from depth and cameras, so their head goes. The matrices are halved once."""
        self.point_head, precision = None, half_precision(device)
        for module in self.aggregator.modules():
            if isinstance(module, nn.Linear) and device.type == "cuda":
                module.to(precision.fast_dtype)
        return self.to(device).eval().requires_grad_(False)

    def read(self, pictures: Tensor) -> Reading:
        """[S, 3, H, W] sRGB, from 0 to 1."""
        with half_precision(pictures.device):
            return Reading(pictures, [each[0] for each in self.aggregator(pictures[None])])

    def poses(self, reading: Reading) -> Tensor:
        """[S, 9]: see `camera_head`."""
        return self.camera_head(reading.tapped[-1][None, :, 0].float())[-1, 0]

    def depths(self, reading: Reading) -> Tensor:
        """[S, 2, H, W]: depth, as its kind of camera measures it, and a confidence."""
        return as_depths(torch.cat([self.depth_head(tapped, pictures) for _, tapped, pictures in reading.batches()]))

    def points(self, reading: Reading) -> Tensor:
        """[S, 4, H, W]: positions in the world, and a confidence."""
        assert self.point_head
        return as_points(torch.cat([self.point_head(tapped, pictures) for _, tapped, pictures in reading.batches()]))
