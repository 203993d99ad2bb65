"""Finds SIFT features, and matches them between two photos as one matrix product."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..gi.arrays import DEVICE
from ..gi.dense import product
from ..scene.data import Array
from . import panoramas
from .photos import Photo, fitted, load
from .sphere import Sphere

_SIDE, _FACE_SIDE = 1280, 960  # the longer one, at most
_CONTRAST, _ROOM_CONTRAST = 0.016, 0.006  # the least. Rooms are mostly plain
MOST = 5120
_RATIO, _GROUPS, _ROWS = 0.85, 32, 1024


@dataclass
class Features:
    """The most prominent first."""

    points: Array  # [N, 2], in the upright photo's own pixels
    descriptors: Array  # [N, 128] uint8
    colors: Array  # [N, 3] uint8

    def vectors(self, count: int = MOST) -> Tensor:
        """RootSIFT, of unit length."""
        return normalize(torch.from_numpy(self.descriptors[:count]).to(DEVICE).float().sqrt_())


def _detected(pixels: Array, contrast: float) -> tuple[Array, Array, Array, Array]:
    """Points, descriptors, colours and prominence. By OpenCV, whose SIFT is twice as fast as COLMAP's."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    # A mask's outline is no part of the scene.
    inside = cv2.erode((pixels[..., 3] > 240).astype(np.uint8), np.ones((7, 7))) if pixels.shape[2] == 4 else None
    sift = cv2.SIFT.create(4 * MOST, 3, contrast, 10, 1.6, cv2.CV_8U, True)
    keypoints, counts = sift.detectAndCompute(grey, inside)  # type: ignore[arg-type]
    found = np.array([(*each.pt, each.response * each.size**1.5) for each in keypoints]).reshape(-1, 3)
    column, row = np.minimum((points := found[:, :2] + 0.5).astype(int), np.subtract(grey.shape[::-1], 1)).T
    return points, counts if len(found) else np.zeros((0, 128), np.uint8), pixels[row, column, :3], found[:, 2]


def _on_faces(photo: Photo) -> Iterator[list[Array]]:
    """As `_detected`, where a panorama is not bent. Its faces overlap, but each point is taken from one alone."""
    sphere = Sphere.unposed(photo.frame)
    faces = panoramas.faces(photo, sphere, _FACE_SIDE, margin=0.15)
    axes = np.array([face.rotation[2] for face, _ in faces])
    for index, (face, pixels) in enumerate(faces):
        points, *rest = _detected(pixels, _ROOM_CONTRAST)
        is_own = ((rays := face.rays(points)) @ axes.T).argmax(axis=1) == index
        yield [each[is_own] for each in (sphere.project(rays)[0], *rest)]


def extract(photo: Photo) -> Features:
    if photo.band:
        points, descriptors, colors, prominence = map(np.concatenate, zip(*_on_faces(photo), strict=True))
    else:
        size = fitted(photo.size, _SIDE)
        points, descriptors, colors, prominence = _detected(np.asarray(load(photo, size)), _CONTRAST)
        points = points * np.divide(photo.size, size)
    order = np.lexsort((*points.T, -prominence))[:MOST]
    return Features(points[order], descriptors[order], colors[order])


def match(first: Tensor, second: Tensor) -> Array:
    """[M, 2] indices of the unit vectors that are each other's nearest, and clearly so."""
    if min(len(first), len(second)) < 2 * _GROUPS:
        return np.zeros((0, 2), np.uint32)
    second = pad(second, (0, 0, 0, -len(second) % _GROUPS))
    most, parts = second.new_zeros(len(second)), []
    for rows in first.split(_ROWS):
        similarity = product(rows, second)
        most = torch.maximum(most, similarity.amax(0))
        # A plain maximum vectorises and one with indices does not, so only each group's best are searched.
        grouped = similarity.view(len(rows), _GROUPS, -1)
        best, place = grouped.amax(1).topk(2)
        group = grouped[torch.arange(len(rows), device=DEVICE), :, place[:, 0]].argmax(1)
        parts.append((best, group * grouped.shape[2] + place[:, 0]))
    best, nearest = (torch.cat(each) for each in zip(*parts, strict=True))
    is_good = (1 - best[:, 0] < _RATIO**2 * (1 - best[:, 1])) & (best[:, 0] > 0.76) & (best[:, 0] >= most[nearest])
    return torch.stack([is_good.nonzero()[:, 0], nearest[is_good]], 1).cpu().numpy().astype(np.uint32)
