"""The HiReFF network's route: cameras for the take, and splats for each moment, from whole frames."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import interpolate

from ...errors import IrradiaError
from ...gi.arrays import DEVICE
from ...scene.data import Array
from ...splats.data import Splats
from ...splats.transform import transform
from ..adaptivesplat import dither
from ..photos import Photo
from ..pinhole import Pinhole
from ..vggt import checkpoints
from ..vggt.framing import Framing
from ..vggt.hireff import FINENESS, Hireff, gaussians, synchronised
from ..views import size_of
from .rig import Camera


class Predictor:
    def __init__(self, network: Hireff, longest: int) -> None:
        self.network, self._longest = network, longest
        network.for_inference(DEVICE)

    @staticmethod
    def of(files: list[Path], longest: int) -> Predictor:
        network = checkpoints.load(files)
        assert isinstance(network, Hireff)
        return Predictor(network, longest)

    def _framed(self, frames: Sequence[Array]) -> tuple[Framing, list[Photo], Tensor, Tensor]:
        """With the pictures [S, 3, H, W] for the backbone, and those for the side branch."""
        photos = [Photo("", "", (each.shape[1], each.shape[0])) for each in frames]
        framing = Framing(photos, self.network.shape.side)
        fineness = min(-(-self._longest // self.network.shape.side), FINENESS)
        parts = [
            framing.framed(photo, Image.fromarray(each), fineness) for photo, each in zip(photos, frames, strict=True)
        ]
        large = torch.stack(parts).to(DEVICE) / 255
        return framing, photos, interpolate(large, framing.size[::-1], mode="bilinear"), large

    def _poses(self, poses: Tensor) -> Array:
        if not (poses.isfinite().all() and poses[:, 3:7].any(1).all()):
            raise IrradiaError("The network gave values that are not finite. Use the built-in geometry.")
        return poses.double().cpu().numpy()

    @torch.inference_mode()
    def cameras(self, moments: Iterable[Sequence[Array]]) -> list[Pinhole]:
        """The median of what it finds at these moments. Each of those has a scale of its own."""
        found = []
        for frames in moments:
            framing, photos, small, _ = self._framed(frames)
            found.append(poses := self._poses(self.network.poses(self.network.read(small))))
            poses[:, :3] /= np.linalg.norm(poses[1:, :3], axis=1).mean()
        middle = np.median(found, axis=0)
        middle[:, 3:7] = [Rotation.from_quat(own[:, 3:7]).mean().as_quat() for own in np.stack(found, 1)]
        return [framing.unframed(photo, pose, small[0])[0] for photo, pose in zip(photos, middle, strict=True)]

    def splats(self, cameras: Sequence[Camera], frames: Sequence[Array], budget: int | None) -> Splats:
        """In the cameras' world. Without a budget, there is one for each pixel of the person."""
        frames = [c.straightened(each) for c, each in zip(cameras, frames, strict=True)]
        framing, photos, small, large = self._framed(frames)
        found = self.network(small, large)
        pinholes = [framing.pinhole(photo, each.pinhole) for photo, each in zip(photos, cameras, strict=True)]
        matrix = synchronised(self._poses(found.poses)[:, :3], pinholes)
        masks = torch.zeros_like(found.masks)
        for mask, own, photo in zip(masks, found.masks, photos, strict=True):
            mask[:, *framing.window(photo)] = own[:, *framing.window(photo)]
        keeps = interpolate(masks, found.attributes.shape[2:], mode="bilinear")[:, 0] > 0.5
        share = min((budget or np.inf) / max(int(keeps.sum()), 1), 1)
        keeps &= dither(size_of(keeps), (0, 0)) < share
        made = gaussians(found, [each.moved(matrix) for each in pinholes], keeps).splats()[:budget]
        # The published renderer widens every splat to about a pixel, and the weights may count on that.
        pixel = float(found.depths[masks >= masks.max() / 2].median()) / pinholes[0].resized(size_of(keeps)).focal[0]
        made.scales[:] = made.scales.clip(0.5 * pixel) / share**0.5
        transform(made, np.linalg.inv(matrix))
        return made
