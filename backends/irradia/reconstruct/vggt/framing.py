"""Fits photos into the one frame that a network takes them in, and its cameras back to the photos.

As VGGT's own code does, with its padding wherever its default would crop a photo.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import pad

from ...scene.data import Array
from .. import panoramas
from ..photos import Photo, load
from ..pinhole import Pinhole
from ..sphere import Sphere
from .architecture import PATCH


class Framing:
    def __init__(self, photos: Sequence[Photo], side: int) -> None:
        self._side = side
        is_square = any(height > width for width, height in (photo.size for photo in photos))
        self.size = side, side if is_square else max(self._inner(photo)[1] for photo in photos)

    def _inner(self, photo: Photo) -> tuple[int, int]:
        width, height = (max(round(side * (self._side / max(photo.size)) / PATCH), 1) * PATCH for side in photo.size)
        return width, height

    def window(self, photo: Photo) -> tuple[slice, slice]:
        """The photo's rows and columns in the frame."""
        columns, rows = (
            slice((whole - own) // 2, (whole + own) // 2)
            for whole, own in zip(self.size, self._inner(photo), strict=True)
        )
        return rows, columns

    def picture(self, photo: Photo) -> Tensor:
        """[3, H, W] uint8, on the CPU, over white."""
        image = load(photo, photo.size)
        if image.mode == "RGBa":
            pixels = np.asarray(image)
            image = Image.fromarray(pixels[..., :3] + (255 - pixels[..., 3:]))
        return self.framed(photo, image)

    def framed(self, photo: Photo, image: Image.Image, fineness: int = 1) -> Tensor:
        """From its RGB image, so many times as large as the frame."""
        frame = np.full((self.size[1] * fineness, self.size[0] * fineness, 3), 255, np.uint8)
        part = frame[*(slice(each.start * fineness, each.stop * fineness) for each in self.window(photo))]
        part[:] = image.resize((part.shape[1], part.shape[0]), Image.Resampling.BICUBIC)
        return torch.from_numpy(frame).permute(2, 0, 1)

    def pinhole(self, photo: Photo, own: Pinhole) -> Pinhole:
        """Of the whole frame, from the photo's own."""
        inner, (rows, columns) = own.resized(self._inner(photo)), self.window(photo)
        return Pinhole(own.camera_from_world, inner.focal, inner.centre + (columns.start, rows.start), self.size)

    def camera(self, pose: Array) -> Pinhole:
        """Of the whole frame, from the camera head's nine numbers."""
        matrix = np.column_stack([Rotation.from_quat(pose[3:7]).as_matrix(), pose[:3]])
        return Pinhole(
            matrix, np.divide(self.size, 2) / np.tan(pose[:6:-1].clip(0.02, 3) / 2), np.divide(self.size, 2), self.size
        )

    def unframed(self, photo: Photo, pose: Array, planes: Tensor) -> tuple[Pinhole, Tensor]:
        """The photo's own camera, and its part of the frame's [C, H, W]."""
        camera, inner = self.camera(pose), self._inner(photo)
        own = Pinhole(camera.camera_from_world, camera.focal, np.divide(inner, 2), inner)
        return own.resized(photo.size), planes[:, *self.window(photo)]


class Band:
    """Argus's framing: a panorama without the top and the bottom 15% of its height."""

    def __init__(self, side: int) -> None:
        self.size = side, round(0.35 * side / PATCH) * PATCH
        self._cut = (side // 2 - self.size[1]) // 2
        self.rows = slice(self._cut, self._cut + self.size[1])

    def picture(self, photo: Photo) -> Tensor:
        side, pixels = self.size[0], panoramas.whole(photo, photo.size[0])[..., :3]
        return torch.from_numpy(cv2.resize(pixels, (side, side // 2), interpolation=cv2.INTER_AREA)[self.rows]).permute(
            2, 0, 1
        )

    def unframed(self, photo: Photo, pose: Array, planes: Tensor) -> tuple[Sphere, Tensor]:
        """Rows beyond the band repeat its depth, with no confidence."""
        rotation, around = Rotation.from_quat(pose[3:7]).as_matrix().T, (0, 0, self._cut, self._cut)
        planes = torch.cat([pad(planes[:1], around, "replicate"), pad(planes[1:], around)])
        return Sphere(np.column_stack([rotation, -rotation @ pose[:3]]), photo.frame), planes
