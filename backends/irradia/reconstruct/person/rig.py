"""The fixed cameras, and points that they see together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import pycolmap

from ...scene.data import Array
from ..pinhole import Pinhole
from .skeleton import swappings

_WARP_STEP = 16  # pixels between the places where a lens's distortion is worked out


@dataclass(frozen=True, eq=False)
class Camera:
    pinhole: Pinhole  # of its picture once that is free of distortion
    lens: pycolmap.Camera | None = None  # if there is any distortion

    def straight(self, pixels: Array) -> Array:
        """[..., 2], from the clip's pixels to the pinhole's."""
        if not self.lens:
            return pixels
        plane = np.nan_to_num(self.lens.cam_from_img(pixels.reshape(-1, 2))).reshape(pixels.shape)
        return plane * self.pinhole.focal + self.pinhole.centre

    def bent(self, pixels: Array) -> Array:
        if not self.lens:
            return pixels
        plane = ((pixels - self.pinhole.centre) / self.pinhole.focal).reshape(-1, 2)
        return self.lens.img_from_cam(np.column_stack([plane, np.ones(len(plane))])).reshape(pixels.shape)

    def straightened(self, picture: Array, box: Array | None = None) -> Array:
        """The part [[left, top], [right, bottom]] of the pinhole's picture, from the clip's."""
        (left, top), (right, bottom) = box = np.array([(0, 0), self.pinhole.size]) if box is None else box
        if not self.lens:
            return picture[top:bottom, left:right]
        counts = -((box[0] - box[1]) // _WARP_STEP) + 2
        places = box[0] + (np.dstack(np.meshgrid(*map(np.arange, counts))) - 0.5) * _WARP_STEP
        grid = cv2.resize(self.bent(places).astype(np.float32) - 0.5, None, fx=_WARP_STEP, fy=_WARP_STEP)
        grid = grid[_WARP_STEP:, _WARP_STEP:][: bottom - top, : right - left]
        return cv2.remap(picture, grid[..., 0], grid[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)

    def moved(self, matrix: Array) -> Camera:
        return replace(self, pinhole=self.pinhole.moved(matrix))

    def as_json(self) -> dict[str, Any]:
        lens = self.lens and {"model": self.lens.model.name, "params": self.lens.params.tolist()}
        return self.pinhole.as_json() | {"lens": lens}

    @staticmethod
    def of_json(data: dict[str, Any]) -> Camera:
        width, height = data["size"]
        return Camera(
            Pinhole.of_json(data), data["lens"] and pycolmap.Camera(width=width, height=height, **data["lens"])
        )


def pixels_of(pinhole: Pinhole, points: Array) -> Array:
    """[..., 2], also outside of the picture."""
    local = points @ pinhole.rotation.T + pinhole.camera_from_world[:, 3]
    return local[..., :2] / np.maximum(local[..., 2:], 1e-6) * pinhole.focal + pinhole.centre


def triangulated(pinholes: Sequence[Pinhole], pixels: Array, weights: Array) -> tuple[Array, Array]:
    """The points [..., 3] nearest to the rays through [V, ..., 2]; and each ray's miss [V, ..., 3]."""
    rays = np.array([pinhole.rays(each) for pinhole, each in zip(pinholes, pixels, strict=True)])
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    eyes = np.array([each.position for each in pinholes]).reshape(-1, *[1] * (rays.ndim - 2), 3)
    weighted, total = rays * (weights[..., None] + 1e-6), weights.sum(0) + len(eyes) * 1e-6
    matrix = total[..., None, None] * (1 + 1e-9) * np.eye(3) - np.einsum("v...i,v...j->...ij", weighted, rays)
    target = ((weights[..., None] + 1e-6) * eyes - weighted * (rays * eyes).sum(-1, keepdims=True)).sum(0)
    points = np.linalg.solve(matrix, target[..., None])[..., 0]
    return points, (points - eyes) - rays * (rays * (points - eyes)).sum(-1, keepdims=True)


def agreed(pinholes: Sequence[Pinhole], pixels: Array, sureness: Array, leeway: float) -> tuple[Array, Array, Array]:
    """Joints [T, 33, 3] from [V, T, 33, 2]. A view that misses by more than the `leeway`, a length, hardly counts.

    Also the pixels with left and right set right, and their weights.
    """
    pixels, sureness, frames = pixels.copy(), sureness.copy(), np.arange(pixels.shape[1])

    def solved(pixels: Array, sureness: Array, rounds: int) -> tuple[Array, Array, Array]:
        weights = sureness
        for round_ in range(rounds):
            joints, misses = triangulated(pinholes, pixels, weights)
            squares = (misses**2).sum(-1) / leeway**2
            weights = sureness / (1 + squares / max(4 - round_, 1))
        return joints, weights, (sureness * np.log1p(squares)).sum((0, 2))

    for view in range(len(pinholes)):
        costs, orders = list[Array](), np.array(swappings())
        for order in orders:
            trial = pixels.copy(), sureness.copy()
            trial[0][view], trial[1][view] = pixels[view][:, order], sureness[view][:, order]
            costs.append(solved(*trial, 2)[2] * (1.15 if costs else 1))
        chosen = frames[:, None], orders[np.argmin(costs, axis=0)]
        pixels[view], sureness[view] = pixels[view][chosen], sureness[view][chosen]
    joints, weights, _ = solved(pixels, sureness, 6)
    return joints, pixels, weights
