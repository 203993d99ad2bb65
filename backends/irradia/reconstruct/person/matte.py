"""Cuts the person out of one picture.

SAM 2.1, prompted with the joints, gives the outline. Where it is unsure, BlazePose's rough mask and the empty
background decide; and the last few pixels go by colour.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from ...gi.arrays import DEVICE
from ...scene.data import Array
from ..photos import fitted
from ..pinhole import Pinhole
from . import skeleton
from .filters import grown, shrunk, soft
from .keypoints import Sighting
from .outline import exact
from .plates import Behind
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
    doubt: Array  # [h, w] bool, over the box: wherever the person might be

    @property
    def pinhole(self) -> Pinhole:
        width, height = (self.box[1] - self.box[0]).tolist()
        own = Pinhole(self.whole.camera_from_world, self.whole.focal, self.whole.centre - self.box[0], (width, height))
        return own.resized((self.mask.shape[1], self.mask.shape[0]))

    def tight(self) -> Cut:
        """With little room around the mask, unless it was shrunk."""
        if self.pinhole.size != tuple(self.box[1] - self.box[0]):
            return self
        corner, extent = np.reshape(cv2.boundingRect(self.mask.view(np.uint8)), (2, 2))
        box = (np.array([corner - 8, corner + extent + 7 + _SNAP]) // _SNAP * _SNAP).clip(0, self.pinhole.size)
        part = tuple(slice(*each) for each in box.T[::-1])
        return replace(
            self, box=self.box[0] + box, picture=self.picture[part], mask=np.ascontiguousarray(self.mask[part])
        )

    def reduced(self, factor: float) -> Cut:
        """As a camera with so many times fewer pixels across would give it."""
        picture, mask = (
            cv2.resize(each, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
            for each in (self.picture, self.mask.astype(np.float32))
        )
        return replace(self, picture=picture, mask=mask > 0.5)

    def outline(self) -> Array | None:
        """[N, 2]: the corners of its convex hull, in the whole picture. None if an edge cuts it off."""
        corners = cv2.convexHull(cv2.findNonZero(self.mask.view(np.uint8)))[:, 0] + 0.5
        is_whole = ((corners > 2) & (corners < np.subtract(self.pinhole.size, 2))).all()
        return self.box[0] + corners * (self.box[1] - self.box[0]) / self.pinhole.size if is_whole else None


def _one_body(mask: Array, rough: Array) -> Array:
    """Without the islands that BlazePose does not know, and without small holes where it is sure."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    mask = mask & (np.bincount(labels[rough > 0], minlength=count) > 0)[labels]
    count, labels, stats, _ = cv2.connectedComponentsWithStats((~mask).view(np.uint8), connectivity=4)
    is_open = np.bincount(labels[rough < 1], minlength=count) > 0
    return mask | (~is_open & (stats[:, cv2.CC_STAT_AREA] < 0.002 * mask.sum()))[labels]


@dataclass
class Guess:
    """What the networks make of a `Cut`'s picture."""

    whole: Pinhole
    box: Array
    picture: Array
    small: Array  # the picture, at the size of the next two
    rough: Array  # BlazePose's logits
    logits: Array

    def cut(self, plate: Array | None = None) -> Cut | None:
        """The `plate` is the empty background: RGBA, of any size."""
        whole, box, picture, small, rough, logits = vars(self).values()
        behind = None if plate is None else Behind(plate, box / whole.size, picture.shape[1::-1], small, logits < -2)
        if not (mask := _one_body(soft(logits + behind.votes() if behind else logits, 0.8) > 0, rough)).any():
            return None
        found = Cut(whole, box, picture, exact(picture, small, mask, behind), grown(mask | (rough > -1), 6))
        return found if found.mask.any() else None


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

    def guess(self, camera: Camera, frame: Array, person: Sighting) -> Guess | None:
        """The `person`'s joints are in the pinhole's pixels."""
        joints, reach, whole = person.pixels, _MARGIN * person.radius, camera.pinhole
        box = np.array([np.floor((joints.min(0) - reach) / _SNAP), np.ceil((joints.max(0) + reach) / _SNAP)])
        box = (box * _SNAP).clip(0, whole.size).astype(int)
        if (extent := box[1] - box[0]).min() < _SNAP:
            return None
        picture = shrunk(camera.straightened(frame, box), fitted((extent[0], extent[1]), self._longest))
        small = shrunk(picture, size := fitted((picture.shape[1], picture.shape[0]), _WORK))
        rough = self._rough(camera, person, box, size)
        drawn = np.zeros_like(rough)  # the joints that all cameras agree on, of which this one may have missed some
        for start, end in ((joints[skeleton.BONES] - box[0]) / extent * size).clip(-1e4, 1e4).astype(int):
            cv2.line(drawn, start, end, (1,), max(round(0.035 * person.radius * size[0] / extent[0]), 1))
        rough = np.maximum(rough, 11 * soft(drawn, 2) - 9)

        head = [skeleton.crown(joints), joints[skeleton.EARS].mean(0)]
        inside = (
            np.vstack([joints[_PROMPTS], head, joints[skeleton.HIPS + skeleton.SHOULDERS].mean(0)]) - box[0]
        ) / extent
        is_inside = ((inside > 0) & (inside < 1)).all(1)
        inside = inside[is_inside][rough[*(inside[is_inside] * size).astype(int).T[::-1]] > 0]
        hull = np.vstack([np.argwhere(rough > 0)[:, ::-1] / size, (joints - box[0]) / extent])
        corners = (np.array([hull.min(0), hull.max(0)]) + [[-0.015], [0.015]]).clip(0, 1)
        fine = cv2.resize(self._prompted(small, inside, corners), size, interpolation=cv2.INTER_CUBIC)

        return Guess(whole, box, picture, small, rough, fine.clip(-7, 7) + 0.5 * rough.clip(-4, 4))

    @staticmethod
    def _rough(camera: Camera, person: Sighting, box: Array, size: tuple[int, int]) -> Array:
        """BlazePose's logits over the box."""
        columns, rows = (np.linspace(low, high, 65)[1::2] for low, high in box.T)
        places = camera.bent(np.dstack(np.meshgrid(columns, rows)))
        places = (places - person.placement[:, 2]) @ np.linalg.inv(person.placement[:, :2]).T - 0.5
        grid = cv2.resize(places.astype(np.float32), size)
        return cv2.remap(person.mask, grid[..., 0], grid[..., 1], cv2.INTER_LINEAR, borderValue=(-9,))
