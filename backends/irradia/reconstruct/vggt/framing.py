"""Fits photos into the one frame that a network takes them in, and its cameras back to the photos.

As VGGT's own code does, with its padding wherever its default would crop a photo.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from torch import Tensor

from ...scene.data import Array
from ..photos import Photo, load
from ..pinhole import Pinhole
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
        image, frame = load(photo, photo.size), np.full((*self.size[::-1], 3), 255, np.uint8)
        if image.mode == "RGBa":
            pixels = np.asarray(image)
            image = Image.fromarray(pixels[..., :3] + (255 - pixels[..., 3:]))
        frame[self.window(photo)] = image.resize(self._inner(photo), Image.Resampling.BICUBIC)
        return torch.from_numpy(frame).permute(2, 0, 1)

    def camera(self, pose: Array) -> Pinhole:
        """Of the whole frame, from the camera head's nine numbers."""
        matrix = np.column_stack([Rotation.from_quat(pose[3:7]).as_matrix(), pose[:3]])
        return Pinhole(
            matrix, np.divide(self.size, 2) / np.tan(pose[:6:-1].clip(0.02, 3) / 2), np.divide(self.size, 2), self.size
        )

    def of_photo(self, camera: Pinhole, photo: Photo) -> Pinhole:
        inner = self._inner(photo)
        return Pinhole(camera.camera_from_world, camera.focal, np.divide(inner, 2), inner).resized(photo.size)
