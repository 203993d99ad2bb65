"""Cuts the person out of one picture.

SAM 2.1, prompted with the joints, gives the outline. Where it is unsure, BlazePose's rough mask and the empty background
decide; and the last few pixels go by colour.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from ...gi.arrays import DEVICE
from ...scene.data import Array
from ..photos import fitted
from ..pinhole import Pinhole
from . import skeleton
from .keypoints import Sighting
from .rig import Camera
from .sam import BOTTOM_RIGHT, INSIDE, TOP_LEFT, Sam

_SNAP = 32  # pixels, to which a box snaps, so that it stays while the person does
_MARGIN = 0.3  # around the joints, in radii of the person
_WORK = 640  # the longer side at which all but the last step work
_PROMPTS = [*skeleton.SHOULDERS, *skeleton.ELBOWS, *skeleton.WRISTS, *skeleton.HIPS, *skeleton.KNEES, *skeleton.ANKLES]


@dataclass
class Cut:
    """The part of one camera's picture that shows the person."""

    whole: Pinhole
    box: Array  # [[left, top], [right, bottom]], in that one's pixels
    picture: Array  # [H, W, 3] uint8, perhaps smaller than the box
    mask: Array  # [H, W] bool
    doubt: Array | None = None  # [h, w] bool, over the box: wherever the person might be

    @property
    def pinhole(self) -> Pinhole:
        width, height = (self.box[1] - self.box[0]).tolist()
        own = Pinhole(self.whole.camera_from_world, self.whole.focal, self.whole.centre - self.box[0], (width, height))
        return own.resized((self.mask.shape[1], self.mask.shape[0]))

    def outline(self) -> Array | None:
        """[N, 2]: the corners of its convex hull, in the whole picture. None if an edge cuts it off."""
        corners = cv2.convexHull(cv2.findNonZero(self.mask.view(np.uint8)))[:, 0] + 0.5
        is_whole = ((corners > 2) & (corners < np.subtract(self.pinhole.size, 2))).all()
        return self.box[0] + corners * (self.box[1] - self.box[0]) / self.pinhole.size if is_whole else None


def shrunk(planes: Array, size: tuple[int, int]) -> Array:
    """By halves first, as OpenCV averages those many times faster than any other ratio."""
    while planes.shape[1] >= 1.5 * size[0]:
        planes = cv2.resize(planes, (max(planes.shape[1] // 2, size[0]), max(planes.shape[0] // 2, size[1])))
    return cv2.resize(planes, size)


def _soft(planes: Array, radius: float) -> Array:
    return cv2.GaussianBlur(planes, (0, 0), radius)


def grown(mask: Array, steps: int) -> Array:
    """Or shrunk, by a negative number."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(steps) + 1,) * 2)
    return (cv2.dilate if steps > 0 else cv2.erode)(mask.view(np.uint8), disc) > 0


def around(color: Array, mask: Array, radius: float) -> tuple[Array, Array]:
    """The mean colour [H, W, 3] of the mask's pixels nearby, and their share."""
    share = _soft(weight := mask.astype(np.float32), radius)
    return _soft(color * weight[..., None], radius) / (share[..., None] + 1e-6), share


def _dot(one: Array, other: Array) -> Array:
    return np.einsum("ijk,ijk->ij", one, other)


def _by_plate(color: Array, plate: Array, logits: Array) -> tuple[Array, Array]:
    """Logits; and the plate [H, W, 3] at this picture's exposure, with NaN where it is unknown."""
    is_known = plate[..., 3] == 255
    behind, is_clear = plate[..., :3] * np.float32(1 / 255), (is_known & (logits < -2))[::4, ::4]
    if is_clear.sum() > 50:
        behind *= np.median((color[::4, ::4][is_clear] + 0.01) / (behind[::4, ::4][is_clear] + 0.01), axis=0)
    change = _soft(np.sqrt(_dot(color - behind, color - behind)), 0.8)
    noise = 0.02 + 2 * np.median(change[::4, ::4][is_clear]) if is_clear.any() else 0.04
    behind[~is_known] = np.nan
    return (1.6 * np.log(change / (1.5 * noise) + 1e-3)).clip(-2.5, 2.5) * is_known, behind


def _one_body(mask: Array, rough: Array) -> Array:
    """Without the islands that BlazePose does not know, and without small holes where it is sure."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    mask = mask & (np.bincount(labels[rough > 0], minlength=count) > 0)[labels]
    count, labels, stats, _ = cv2.connectedComponentsWithStats((~mask).view(np.uint8), connectivity=4)
    is_open = np.bincount(labels[rough < 1], minlength=count) > 0
    return mask | (~is_open & (stats[:, cv2.CC_STAT_AREA] < 0.002 * mask.sum()))[labels]


def _by_color(picture: Array, color: Array, mask: Array, behind: Array | None) -> Array:
    """At the picture's size. Along the outline, a pixel goes with the side whose colour it has."""
    size, (front, near), (back, far) = (
        picture.shape[1::-1],
        around(color, grown(mask, -2), 3),
        around(color, ~grown(mask, 2), 3),
    )
    if behind is not None:
        back, far = np.where(np.isnan(behind), back, behind), np.where(np.isnan(behind[..., 0]), far, 1)
    level = cv2.resize(_soft(mask.astype(np.float32), 1.3), size)
    rows, columns = np.nonzero(abs(level - 0.5) < 0.46)
    at = ((rows + 0.5) * mask.shape[0] / size[1]).astype(int), ((columns + 0.5) * mask.shape[1] / size[0]).astype(int)
    step, own = front[at] - back[at], picture[rows, columns] * np.float32(1 / 255) - back[at]
    contrast, votes = (step * step).sum(1), np.zeros_like(level)
    share = ((own * step).sum(1) / (contrast + 1e-6)).clip(0, 1)
    # What is like neither side, such as a rim of light, is not the background.
    share = np.maximum(share, (((own * own).sum(1) / (contrast + 1e-3)) ** 0.5).clip(0, 1) * (far[at] == 1))
    votes[rows, columns] = (share - 0.55) * contrast / (contrast + 0.015) * (np.minimum(near[at], far[at]) > 0.02)
    return level + 1.1 * _soft(votes, 0.7 * max(size[0] / mask.shape[1], 1)) > 0.5


class Cutter:
    def __init__(self, sam: Sam, side: int, longest: int) -> None:
        """SAM sees about `side` squared pixels. A cut's picture is no larger than `longest`."""
        self._sam, self._side, self._longest = sam, side, longest

    @torch.inference_mode()
    def _prompted(self, picture: Array, inside: Array, corners: Array) -> Array:
        """Logits. The points [N, 2] are shares of the picture."""
        own = np.array(picture.shape[1::-1])
        size = np.maximum(np.round(own * self._side / own.prod() ** 0.5 / 32), 2).astype(int) * 32
        planes = torch.from_numpy(shrunk(picture, (size[0], size[1]))).to(DEVICE).permute(2, 0, 1) / 255
        kinds = torch.tensor([INSIDE] * len(inside) + [TOP_LEFT, BOTTOM_RIGHT], device=DEVICE)
        return self._sam.logits(planes, planes.new_tensor(np.vstack([inside, corners]) * size), kinds).cpu().numpy()

    def cut(self, camera: Camera, frame: Array, person: Sighting, plate: Array | None = None) -> Cut | None:
        """The `person`'s joints are in the pinhole's pixels. The `plate` is the empty background: RGBA, of any size."""
        joints, reach, whole = person.pixels, _MARGIN * person.radius, camera.pinhole
        box = np.array([np.floor((joints.min(0) - reach) / _SNAP), np.ceil((joints.max(0) + reach) / _SNAP)])
        box = (box * _SNAP).clip(0, whole.size).astype(int)
        if (extent := box[1] - box[0]).min() < _SNAP:
            return None
        picture = shrunk(camera.straightened(frame, box), fitted((extent[0], extent[1]), self._longest))
        small = shrunk(picture, size := fitted(picture.shape[1::-1], _WORK))
        rough, color = self._rough(camera, person, box, size), small * np.float32(1 / 255)

        head = [skeleton.crown(joints), joints[skeleton.EARS].mean(0)]
        inside = (np.vstack([joints[_PROMPTS], head, joints[skeleton.HIPS + skeleton.SHOULDERS].mean(0)]) - box[0]) / extent
        is_inside = ((inside > 0) & (inside < 1)).all(1)
        inside = inside[is_inside][rough[*(inside[is_inside] * size).astype(int).T[::-1]] > 0]
        hull = np.vstack([np.argwhere(rough > 0)[:, ::-1] / size, (joints - box[0]) / extent])
        corners = (np.array([hull.min(0), hull.max(0)]) + [[-0.015], [0.015]]).clip(0, 1)
        fine = cv2.resize(self._prompted(small, inside, corners), size, interpolation=cv2.INTER_CUBIC)

        logits, behind = fine.clip(-7, 7) + 0.5 * rough.clip(-4, 4), None
        if plate is not None:
            (left, top), (right, bottom) = (box * np.divide(plate.shape[1::-1], whole.size)).round().astype(int)
            votes, behind = _by_plate(color, shrunk(plate[top:bottom, left:right], size), logits)
            logits += votes
        if not (mask := _one_body(_soft(logits, 0.8) > 0, rough)).any():
            return None
        return Cut(whole, box, picture, _by_color(picture, color, mask, behind), grown(mask | (rough > -1), 6))

    @staticmethod
    def _rough(camera: Camera, person: Sighting, box: Array, size: tuple[int, int]) -> Array:
        """BlazePose's logits over the box."""
        columns, rows = (np.linspace(low, high, 65)[1::2] for low, high in box.T)
        places = camera.bent(np.dstack(np.meshgrid(columns, rows)))
        places = (places - person.placement[:, 2]) @ np.linalg.inv(person.placement[:, :2]).T - 0.5
        grid = cv2.resize(places.astype(np.float32), size)
        return cv2.remap(person.mask, grid[..., 0], grid[..., 1], cv2.INTER_LINEAR, borderValue=(-9,))
